"""A write that cannot be recorded is not sent, and a damaged ledger is left as it is."""

import shutil
import sys

import psutil
import pytest

from tests.faults.inspection import entries, faults, recorded
from tests.support.world import allow, eventually, tool


@pytest.fixture
def shop(world):
    mock = world.mock("shop", tool("pay", "write"), tool("slow", "write", {"gate": "go"}), tool("get"))
    world.configure(rules=[allow("shop__*")])
    return mock


@pytest.mark.skipif(sys.platform != "linux", reason="limits the file size of a running process")
def test_a_full_ledger_stops_writes_and_catches_up_afterwards(world, shop):
    host = world.host()
    in_flight = host.later(host.write, "shop__slow", {"n": 0})
    eventually(shop.effects)
    broker = psutil.Process(host.process.pid)
    roomy = broker.rlimit(psutil.RLIMIT_FSIZE)
    broker.rlimit(psutil.RLIMIT_FSIZE, (4096, roomy[1]))
    shop.open_gate("go")
    assert in_flight.result().outcome == "succeeded"

    refused = host.write("shop__pay", {"n": 1})
    assert (refused.code, refused.error["retryable"], shop.effects("pay")) == ("ledger_unavailable", True, [])
    read = host.read("shop__get")
    assert read.outcome == "succeeded"
    assert "ledger.db" in host.errors.read_text()

    broker.rlimit(psutil.RLIMIT_FSIZE, roomy)
    assert (host.write("shop__pay", {"n": 1}).outcome, shop.effects("pay")) == ("succeeded", [{"n": 1}])
    outcomes = [recorded(world, each.call_id).outcome for each in (in_flight.result(), refused, read)]
    assert (outcomes, faults(world)) == (["succeeded", "refused", "succeeded"], [])


DAMAGE = {
    # Byte 18 is the format needed to write. Unlike a file mode, it also stops root.
    "unwritable": lambda good: good[:18] + b"\x03" + good[19:],
    "not a database": lambda good: b"These are not the pages of a database.\n" * 200,
    "pages overwritten": lambda good: good[:4096] + b"\xff" * (len(good) - 4096),
    "cut in half": lambda good: good[: len(good) // 2],
    "emptied": lambda good: b"",
}


def test_a_damaged_ledger_is_reported_and_never_replaced(world, shop):
    first = world.host()
    assert first.write("shop__pay", {"n": 1}).outcome == "succeeded"
    first.close()
    path = world.state / "ledger.db"
    good = path.read_bytes()

    path.write_bytes(DAMAGE["not a database"](good))
    ran = world.run("log", "--verify")
    assert (ran.returncode, "ledger.db is damaged" in ran.stderr) == (1, True)
    host = world.host()
    for kind, damage in DAMAGE.items():
        path.write_bytes(damage(good))
        assert host.write("shop__pay", {"n": 1, "kind": kind}).code == "ledger_unavailable", kind
        assert path.read_bytes() == damage(good), kind
    assert "ledger.db" in host.errors.read_text()

    path.write_bytes(good)
    assert host.write("shop__pay", {"n": 1}).code == "approval_required"
    assert shop.effects() == [{"n": 1}]


@pytest.mark.skipif(sys.platform == "win32", reason="an open file cannot be removed there")
def test_nothing_is_recorded_into_a_ledger_that_was_removed(world, shop):
    host = world.host()
    assert host.write("shop__pay", {"n": 1}).outcome == "succeeded"
    (world.folder / "aside").mkdir()
    for path in world.state.glob("ledger.db*"):
        shutil.move(path, world.folder / "aside")
    eventually(lambda: host.write("shop__pay", {"n": 2}).code != "ledger_unavailable")
    assert shop.effects() == [{"n": 1}, {"n": 2}]
    assert "succeeded" in [entry.outcome for entry in entries(world, n=2)]
