"""`find_tools`: a shortlist for the model, and its record."""

import asyncio
import time
from collections.abc import Sequence

from broker.call import new_id
from broker.core import Broker
from broker.record import ShortlistRecord
from broker.session import Session
from catalog.contract import Contract
from catalog.presentation import model_schema
from catalog.shortlist import search
from catalog.values import Object, shorten


def offer(contract: Contract) -> Object:
    return {
        "name": contract.name,
        "description": contract.description,
        "inputSchema": model_schema(contract),
        "risk": contract.risk,
        "call_with": "call_read_tool" if contract.is_read else "call_write_tool",
    }


async def find_tools(broker: Broker, session: Session, queries: Sequence[str], limit: int | None = None) -> Object:
    principal = session.principal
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

    found: Object = {"shortlist_id": shortlist_id, "tools": [offer(contract) for contract in shortlist.offered]}
    if instructions := view.instructions(shortlist.offered):
        found["instructions"] = instructions
    if broker.config_problem:
        found["warning"] = "Toolkeeper's config file has an error, so the last good one is in force. Tell the user."
    if missing:
        found["unavailable"] = {upstream.name: upstream.problem or "it is still starting" for upstream in missing}
    if not shortlist.offered:
        found["message"] = f"No tool fits. The servers in reach: {', '.join(view.servers) or 'none'}. Try other words."
    return found
