"""A `sensitive` value stays out of the record and away from the model, by whichever way it travels."""

import pytest

from tests.support.host import STATELESS, YES, RpcError
from tests.support.world import allow, eventually, tool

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


def test_what_a_server_prints_during_a_call_and_after_it(world):
    said = {"stderr": f"charging {CARD} with {{'pin': '123'}}\n", "stdout": f"debug {CARD}"}
    world.mock("pay", tool("check", "read", said), tool("other", "read", {"stderr": f"earlier {CARD}\n"}))
    host = world.configure(tools={"pay__check": {"sensitive": ["card", "pin"]}}).host()
    assert [host.read("pay__check", {"card": CARD, "pin": "123"}).code, host.read("pay__other").code] == [None, None]
    log = world.state / "logs" / "pay.log"
    eventually(lambda: all(word in log.read_text() for word in ("charging", "debug", "earlier")))
    assert (CARD in log.read_text(), "123" in log.read_text()) == (False, False)
