"""The short list of tools that a search gives the model."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Literal

from pydantic import Field

from catalog.contract import Contract
from catalog.inventory import View
from catalog.search.document import Document
from catalog.section import Section

if TYPE_CHECKING:
    from catalog.search.index import Index

LONGEST_SHORTLIST = 50


class ShortlistSettings(Section):
    mode: Literal["search", "direct", "dynamic"] = "search"
    """`search` lists Toolkeeper's four tools; `direct` every permitted tool; `dynamic` adds the shortlist to `search`."""
    size: int = Field(default=8, ge=1, le=LONGEST_SHORTLIST)
    """How many tools a search returns, unless the model asks for another number."""
    pinned: tuple[str, ...] = ()
    """Globs of tools that are always listed."""
    enforce: bool = False
    """Refuse a tool that is neither listed nor on the session's shortlist."""


@dataclass(frozen=True)
class Shortlist:
    queries: tuple[str, ...]
    offered: list[Contract]


@lru_cache(maxsize=8)
def _index_of(documents: tuple[Document, ...]) -> "Index":
    from catalog.search.index import Index  # Its libraries are slow to import, and a start needs none of them.

    return Index(documents)


@lru_cache(maxsize=64)
def _index_for(view: View) -> "Index":
    return _index_of(tuple(contract.document for contract in view.visible))


def search(view: View, queries: Sequence[str], limit: int) -> Shortlist:
    """Hidden tools are not in the index, so they cannot even sway the order."""
    names = _index_for(view).search(queries, limit)
    return Shortlist(tuple(queries), list(filter(None, map(view.catalog.contract, names))))
