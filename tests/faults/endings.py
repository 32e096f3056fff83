"""Ends many brokers, and prints how each exited and what it left: python -m tests.faults.endings FOLDER ROUNDS

Each broker is forked from this process, which has done the imports: they would take most of a round.
"""

import json
import multiprocessing
import os
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from pathlib import Path

import alembic.command  # noqa: F401
import psutil

import server.cli.serve
from tests.faults.launching import launched
from tests.support.host import PATIENCE, Client, Host
from tests.support.world import World, eventually, tool

# The server behind each of these ignores the end of its input.
LAUNCHERS = (
    '"$@"; exit',
    """trap '' TERM; "$@"; exit""",
    '"$@" </dev/null >/dev/null & exec "$@"',
)
MOMENTS = ("starting", "idle", "starting", "idle", "at work")


class ForkedHost(Host):
    def __init__(self, world):
        Client.__init__(self)
        self.errors, self._lock = world.folder / "stderr.log", threading.Lock()
        (its_input, our_output), (our_input, its_output) = os.pipe(), os.pipe()
        if (pid := os.fork()) == 0:
            os.close(our_output)
            for number, descriptor in enumerate(
                (its_input, its_output, os.open(self.errors, os.O_CREAT | os.O_WRONLY))
            ):
                os.dup2(descriptor, number)
            serve(world)
        os.close(its_input)
        os.close(its_output)
        self.process = psutil.Process(pid)
        self.process.stdin, self.process.stdout = os.fdopen(our_output, "wb"), os.fdopen(our_input, "rb")
        threading.Thread(target=self._read, daemon=True).start()


def serve(world):
    os.environ.update(world.environment)
    try:
        server.cli.serve.serve.main(["--config", str(world.config)], standalone_mode=False)
        os._exit(0)
    finally:
        os._exit(1)


def running_from(folder):
    """The live processes whose command line names a path inside this folder."""
    return [
        process
        for process in psutil.process_iter(["cmdline"])
        if any(word.startswith(f"{folder}/") for word in process.info["cmdline"] or ())
    ]


def one_round(folder, number):
    folder.mkdir()
    world, moment = World(folder), MOMENTS[number % len(MOMENTS)]
    mock = world.mock("shop", tool("get"), tool("stall", "read", {"hang": True}), ignore_end_of_input=True)
    host = ForkedHost(world.configure({"shop": launched(mock, LAUNCHERS[number % len(LAUNCHERS)])}))
    try:
        host.introduce()
        if moment == "starting":
            time.sleep(number // 10 / 50)
        else:
            assert host.read("shop__get").outcome == "succeeded"
            assert len(running_from(folder)) == 2
        if moment == "at work":
            host.begin("tools/call", {"name": "shop__stall"})
            eventually(lambda: mock.effects("stall"))
        host.process.terminate() if number % 2 else host.process.stdin.close()
        status = host.process.wait(PATIENCE)
        with suppress(AssertionError):  # A process takes a moment to die of SIGKILL.
            eventually(lambda: not running_from(folder), within=2)
        left = [process.info["cmdline"] for process in running_from(folder)]
        return {"status": status, "left": left, "stderr": host.errors.read_text()}
    finally:
        for process in (host.process, *running_from(folder)):
            with suppress(psutil.NoSuchProcess):
                process.kill()


if __name__ == "__main__":
    numbers = range(int(sys.argv[2]))
    with ProcessPoolExecutor(12, multiprocessing.get_context("fork")) as pool:
        print(json.dumps(list(pool.map(one_round, [Path(sys.argv[1], str(each)) for each in numbers], numbers))))
