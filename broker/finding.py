"""`find_tools`: a shortlist for the model, and its record."""

import asyncio
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from broker.call import new_id
from broker.record import ShortlistRecord
from broker.session import Offer, Session
from catalog.contract import Contract
from catalog.presentation import model_schema
from catalog.principal import Principal
from catalog.shortlist import search
from catalog.values import Object, shorten

if TYPE_CHECKING:
    from broker.core import Broker


def offer(contract: Contract) -> Object:
    return {
        "name": contract.name,
        "description": contract.description,
        "inputSchema": model_schema(contract),
        "risk": contract.risk,
        "call_with": "call_read_tool" if contract.is_read else "call_write_tool",
    }


class Finder:
    def __init__(self, broker: "Broker") -> None:
        self._broker = broker

    async def warm_up(self) -> None:
        """Runs in the background once a broker serves."""
        await self._broker.fleet.listed(self._broker.settings.principal)

    async def ready(self, principal: Principal, progress: Callable[[int, int], None] | None = None) -> None:
        """Returns once searches are as good as they will get. `progress` is told how many tools are done, of all."""
        await self._broker.fleet.listed(principal)
        view = self._broker.fleet.policy(principal).view
        await asyncio.to_thread(search, view, (), 1)
        if progress:
            progress(len(view.visible), len(view.visible))

    def used(self, session: Session, tool: str, offered: Offer) -> None:
        """A tool from a shortlist has been called with success."""
        session.offer({tool: offered.query}, offered.shortlist_id)

    async def find_tools(self, session: Session, queries: Sequence[str], limit: int | None = None) -> Object:
        broker, principal = self._broker, session.principal
        missing = await broker.fleet.listed(principal)
        view = broker.fleet.policy(principal).view
        # Building an index takes seconds for thousands of tools, and calls go on meanwhile.
        shortlist = await asyncio.to_thread(search, view, queries, limit or broker.settings.shortlist.size)

        shortlist_id = new_id("list")
        record = {
            "principal": principal.id,
            "queries": [broker.secrets.text(shorten(query, 500)) for query in queries],
            "offered": [contract.name for contract in shortlist.offered],
        }
        broker.recorder.note(ShortlistRecord(shortlist_id, time.time(), principal.key, principal.tenant, record))
        session.offer({contract.name: queries[0] for contract in shortlist.offered}, shortlist_id)

        found: Object = {"shortlist_id": shortlist_id, "tools": [offer(contract) for contract in shortlist.offered]}
        if instructions := view.instructions(shortlist.offered):
            found["instructions"] = instructions
        if broker.config_problem:
            found["warning"] = "Toolkeeper's config file has an error, so the last good one is in force. Tell the user."
        if missing:
            found["unavailable"] = {upstream.name: upstream.problem or "it is still starting" for upstream in missing}
        if not shortlist.offered:
            reach = ", ".join(view.servers) or "none"
            found["message"] = f"No tool fits. The servers in reach: {reach}. Try other words."
        return found
