"""What a model does during a soak."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from tests.faults.soak.stage import SERVERS
from tests.support.host import CANCEL, NO, YES


class Errand:
    def __init__(self, stage, n, dice):
        self.stage, self.diary, self.n, self.dice = stage, stage.diary, n, dice
        self.server = dice.choice(SERVERS)

    def call(self, name, *, forms=None, meta=None, **more):
        """As a model would, it sends the call again when its broker has gone away."""
        while True:
            host = self.stage.host(self.dice, forms=forms)
            try:
                result = host.call(f"{self.server}__{name}", {"n": self.n, **more}, meta)
            except ConnectionError:
                self.diary.count("answers", "broker gone")
                if host not in self.stage.ended:
                    raise
                continue
            self.diary.count("answers", result.code or result.outcome)
            self.diary.receipts.append((result.call_id, result.outcome, host))
            if result.code is None and result.json["n"] != self.n:
                self.diary.complaints.append(f"crossed: errand {self.n} was answered {result.text}")
            return result

    def person_answers(self, first, to_a_repeat=NO):
        self.diary.intentions[self.n] = (first, to_a_repeat)

    def at_once(self, name, **options):
        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda _: self.call(name, **options), range(3)))

    def read(self):
        self.call("get")

    def allowed_write(self):
        self.call(self.dice.choice(["put", "put", "put", "lengthy"]))

    def rejected_write(self):
        self.call("reject")

    def confirmed_write(self):
        self.person_answers(YES)
        self.call("pay", forms=True)

    def declined_write(self):
        self.person_answers(self.dice.choice([NO, CANCEL]))
        self.call("pay", forms=True)
        self.call("pay", forms=False)

    def approved_by_command(self):
        self.person_answers(YES)
        self._by_command("approve", "--yes")

    def denied_by_command(self):
        self._by_command("deny")

    def _by_command(self, verb, *flags):
        if (waiting := self.call("pay", forms=False)).code != "approval_required":
            return
        if verb == "approve":
            self.diary.consents.append((self.n, False))
        self.stage.world.run(verb, waiting.error["approval_id"], *flags)
        self.at_once("pay", forms=False)

    def declined_repeat(self):
        self.person_answers(YES)
        name = self.dice.choice(["put", "pay"])
        self.call(name)
        self.call(name)

    def confirmed_repeat(self):
        self.person_answers(YES, to_a_repeat=YES)
        self.call("put")
        self.call("put", forms=True)

    def race(self):
        self.person_answers(YES)
        self.at_once(self.dice.choice(["put", "pay", "lengthy"]))

    def idempotency_key(self):
        self.person_answers(YES, to_a_repeat=YES)
        self.diary.keys[self.n] = key = f"key-{self.n}"
        name, meta = self.dice.choice(["put", "pay", "late"]), {"toolkeeper/idempotency-key": key}
        self.at_once(name, meta=meta)
        self.call(name, meta=meta, other="arguments")

    def time_out(self):
        name = self.dice.choice(["late", "mute"])
        self.call(name)
        self.call(name)

    def cancel(self):
        self.person_answers(YES)
        host, name = self.stage.host(self.dice), self.dice.choice(["lengthy", "put", "pay"])
        with suppress(ConnectionError):
            request = host.begin("tools/call", {"name": f"{self.server}__{name}", "arguments": {"n": self.n}})
            time.sleep(self.dice.choice([0, 0.002, 0.01, 0.05]))
            host.send({"method": "notifications/cancelled", "params": {"requestId": request.id}})
        self.diary.count("answers", "cancelled by the host")
        self.call(name)


# How many of each a deck holds. A command takes a second to start, so few errands run one.
DECK = {
    Errand.read: 200,
    Errand.allowed_write: 100,
    Errand.rejected_write: 10,
    Errand.confirmed_write: 50,
    Errand.declined_write: 20,
    Errand.approved_by_command: 1,
    Errand.denied_by_command: 1,
    Errand.declined_repeat: 20,
    Errand.confirmed_repeat: 10,
    Errand.race: 16,
    Errand.idempotency_key: 12,
    Errand.time_out: 6,
    Errand.cancel: 20,
}
