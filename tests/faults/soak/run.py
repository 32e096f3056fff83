"""One soak, from the first process to the audit."""

import itertools
import random
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass

import psutil

from tests.faults.endings import running_from
from tests.faults.soak.audit import audit, effects_in
from tests.faults.soak.diary import Diary
from tests.faults.soak.errands import DECK, Errand
from tests.faults.soak.stage import FAULTS, Stage
from tests.support.world import World, eventually

WORKERS = 12


@dataclass
class Soak:
    diary: Diary
    effects: list
    entries: list
    killed: set

    def violations(self):
        return audit(self.effects, self.entries, self.diary, self.killed)


def soak(folder, calls, seed, seconds, deck=DECK):
    stage = Stage(world := World(folder), diary := Diary())
    try:
        stage.open()
        _play(stage, calls, seed, deck, time.monotonic() + seconds)
        _close(stage)
        verified = world.run("log", "--verify")
        if verified.returncode:
            diary.complaints.append(f"broken chain: {verified.stdout}{verified.stderr}")
        killed = {host for host, sent in stage.ended.items() if sent == signal.SIGKILL}
        return Soak(diary, effects_in(world), world.lines("log"), killed)
    finally:
        for process in running_from(folder):
            with suppress(psutil.NoSuchProcess):
                process.kill()


def _cards(seed, deck):
    """Deck after deck, each shuffled with every fault in it once."""
    dice = random.Random(seed)
    cards = [*FAULTS, *(errand for errand, copies in deck.items() for _ in range(copies))]
    while True:
        yield from dice.sample(cards, len(cards))


def _play(stage, calls, seed, deck, deadline):
    diary, cards, dealing = stage.diary, zip(itertools.count(), _cards(seed, deck)), threading.Lock()

    def work(_):
        while diary.calls < calls and time.monotonic() < deadline:
            with dealing:
                n, card = next(cards)
            dice, name = random.Random(f"{seed}-{n}"), card.__name__.replace("_", " ")
            diary.count("faults" if card in FAULTS else "errands", name)
            try:
                card(stage, dice) if card in FAULTS else card(Errand(stage, n, dice))
            except Exception as error:
                diary.complaints.append(f"no answer: {name} {n} ended in {error!r}")

    with ThreadPoolExecutor(WORKERS) as pool:
        try:
            list(pool.map(work, range(WORKERS)))
        finally:
            deadline = 0  # After Ctrl-C, too, the workers stop.
    if diary.calls < calls:
        diary.complaints.append(f"out of time: only {diary.calls:,} calls were made")


def _close(stage):
    world, complaints = stage.world, stage.diary.complaints
    with ThreadPoolExecutor() as pool:
        statuses = list(pool.map(lambda host: host.close(), world.hosts))
    for host, status in zip(world.hosts, statuses, strict=True):
        expected = -signal.SIGKILL if stage.ended.get(host) == signal.SIGKILL else 0
        if status != expected or "Traceback (most" in host.errors.read_text():
            complaints.append(f"crashed: a broker ended with status {status}; see {host.errors}")
    world.mocks["web"].stop()
    with suppress(AssertionError):
        eventually(lambda: not running_from(world.folder), within=5)
    complaints += [f"left running: {process.info['cmdline']}" for process in running_from(world.folder)]
