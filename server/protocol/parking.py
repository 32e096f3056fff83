"""Calls that wait, between two requests of a stateless host, for the answer to a server's own question."""

import asyncio
import secrets
from dataclasses import dataclass

from broker.confirmation import invalid_state
from broker.core import Broker
from catalog.values import Object, digest
from server.protocol.exchange import QUESTION_LASTS, Context, Exchange, Pause
from server.protocol.refusals import ProtocolRefusal

PREFIX = "parked."


@dataclass
class _Parked:
    binding: str
    exchange: Exchange
    pause: Pause
    continued: asyncio.Task[Object] | None = None


def _binding(context: Context, owner: str) -> str:
    params = context.params or {}
    return digest([owner, context.method, *(params.get(member) for member in ("name", "uri", "arguments"))])


class Parking:
    def __init__(self, broker: Broker) -> None:
        self._broker = broker
        self._parked: dict[str, _Parked] = {}

    async def follow(self, exchange: Exchange, owner: str) -> Object:
        event = await exchange.follow()
        if not isinstance(event, Pause):
            return event
        state = PREFIX + secrets.token_urlsafe(24)
        self._parked[state] = _Parked(_binding(exchange.context, owner), exchange, event)
        asyncio.get_running_loop().call_later(QUESTION_LASTS, self._parked.pop, state)
        return {"resultType": "input_required", "inputRequests": event.requests, "requestState": state}

    async def resume(self, context: Context, state: str, owner: str) -> Object:
        """It is the same command that goes on. The same state sent again gets the same result."""
        parked = self._parked.get(state)
        if parked is None or parked.binding != _binding(context, owner):
            raise ProtocolRefusal(invalid_state(), None)
        if parked.continued:
            return await asyncio.shield(parked.continued)
        given = (context.params or {}).get("inputResponses") or {}
        asked = parked.pause.requests
        if not asked.keys() <= given.keys():
            return {"resultType": "input_required", "inputRequests": asked, "requestState": state}
        parked.exchange.context = context
        if not parked.pause.answers.done():
            parked.pause.answers.set_result({key: given[key] for key in asked})
        parked.continued = self._broker.calls.start(self.follow(parked.exchange, owner), awaited=True)
        return await parked.continued
