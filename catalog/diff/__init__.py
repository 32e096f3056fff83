"""What changed between two definitions of a tool, judged by meaning.

A *change* has a kind, and some kinds *hold* the tool until an operator accepts them. A schema's *rules* are the
keywords that limit values, and its *words* those that only a reader sees. A *form* is one way to satisfy a schema,
with every union decided. A *gap* is a reason why one schema may refuse a value that another accepts.
"""

from catalog.diff.change import Change, Kind
from catalog.diff.definition import diff

__all__ = ["Change", "Kind", "diff"]
