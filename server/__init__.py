"""The faces of Toolkeeper.

The **config** is the one file that a user writes. A **host** is the program that speaks MCP to Toolkeeper on a
model's behalf. The **command line** is how a person looks, answers and settles.
"""

from server.config import Config, ConfigError, load_config

__all__ = ["Config", "ConfigError", "load_config"]
