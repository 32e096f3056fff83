"""How Toolkeeper introduces itself."""

from importlib.metadata import version

NAME = "toolkeeper"
VERSION = version(NAME)
