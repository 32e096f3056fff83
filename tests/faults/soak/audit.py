"""Do the servers' journals, the ledger and the diary agree? Each violation starts with its kind."""

from collections import Counter

from tests.faults.soak.stage import NEEDS_CONSENT, WRITES

WITHOUT_EFFECT = ("refused", "awaiting_approval", "failed")
FINAL = ("refused", "succeeded", "failed")


def effects_in(world):
    """Every write that took effect: the tool's name, and its arguments."""
    return [
        (f"{server}__{each['tool']}", each["arguments"])
        for server, mock in world.mocks.items()
        for each in mock.journal("effect")
        if each["tool"] in WRITES
    ]


def audit(effects, entries, diary, killed):
    """`entries` are the lines of `log --json`; `killed` the hosts whose broker got SIGKILL."""
    ledger = {entry["call_id"]: entry for entry in entries}
    caused = Counter(arguments["call_id"] for _, arguments in effects)
    return [
        *_against_the_ledger(effects, ledger, caused),
        *_against_the_person(effects, diary),
        *_against_the_hosts(ledger, caused, diary, killed),
        *diary.complaints,
    ]


def _against_the_ledger(effects, ledger, caused):
    yield from (f"doubled: {call_id} took effect {times} times" for call_id, times in caused.items() if times > 1)
    for name, arguments in effects:
        entry = ledger.get(arguments["call_id"])
        if not entry or entry["tool"] != name or (entry["command"] or {}).get("arguments") != arguments:
            yield f"unrecorded: {name} {arguments}"
    for call_id, entry in ledger.items():
        outcome, is_write = entry["outcome"], entry["tool"].partition("__")[2] in WRITES
        if outcome == "dispatched":
            yield f"misrecorded: {call_id} is still dispatched"
        elif is_write and (
            caused[call_id] if outcome in WITHOUT_EFFECT else outcome == "succeeded" and not caused[call_id]
        ):
            yield f"misrecorded: {call_id} is {outcome}, with {caused[call_id]} effects"


def _against_the_person(effects, diary):
    consents = Counter(diary.consents)
    for (name, n), times in Counter((name, arguments["n"]) for name, arguments in effects).items():
        if times > (1 if n in diary.keys else 1 + consents[n, True]):
            yield f"doubled: errand {n} took effect {times} times at {name}"
        if name.endswith(NEEDS_CONSENT) and times > consents[n, False] + consents[n, True]:
            yield f"without consent: errand {n} at {name}"


def _against_the_hosts(ledger, caused, diary, killed):
    for call_id, told, host in diary.receipts:
        if entry := ledger.get(call_id):
            if told in FINAL and told != entry["outcome"]:
                yield f"misreported: a host was told that {call_id} is {told}, and it is {entry['outcome']}"
        # Reads and refusals reach the disk a moment after the answer, so SIGKILL may lose them.
        elif caused[call_id] or host not in killed:
            yield f"unrecorded: {call_id}, which a host was told is {told}"
