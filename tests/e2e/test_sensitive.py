"""A `sensitive` value stays out of the record and away from the model, by whichever way it travels."""

import pytest

from tests.support.host import STATELESS, YES, RpcError
from tests.support.world import allow, tool

CARD = "4111111111111111"
FORM = {"message": f"Charge {CARD}?", "requestedSchema": {"type": "object", "properties": {}}}


def test_facts_numbers_questions_and_calls_that_end_early(world):
    echoed = {"result": {"content": [], "structuredContent": {"pan": int(CARD)}}}
    world.mock(
        "pay",
        tool("charge", "write", {"ask": {"method": "elicitation/create", "params": FORM}} | echoed),
        tool("check"),
    )
    settings = {"sensitive": ["card"], "facts": {"known": {"tool": "pay__check", "args": {"number": "args.card"}}}}
    world.configure(tools={"pay__charge": settings}, rules=[allow("pay__charge")])
    host = world.host(version=STATELESS, answer=YES)

    result = host.write("pay__charge", {"card": CARD})
    assert (result.outcome, host.write("pay__chrage", {"card": CARD}).code) == ("succeeded", "unknown_tool")
    with pytest.raises(RpcError):
        host.once("tools/call", {"name": "pay__charge", "arguments": {"card": CARD}, "requestState": "forged"})
    host.close()
    entries = world.lines("log")
    assert (len(entries), len(host.questions)) == (4, 1)
    assert CARD not in str([result, host.questions, entries])
