"""The processes of a soak, and the faults that befall them. Signals go only to processes started from here."""

import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil

from tests.support.host import HANDSHAKE, PATIENCE, STATELESS
from tests.support.world import MOCK_SERVER, allow, eventually, tool

SERVERS = ("old", "new", "web")
TIMEOUT = 0.25
TOOLS = (
    tool("get"),
    tool("put", "write"),
    tool("pay", "write"),
    tool("reject", "write", {"effect": False, "isError": True}),
    tool("lengthy", "write", {"sleep": 0.1}),
    tool("late", "write", {"sleep": 2 * TIMEOUT}),
    tool("mute", "write", {"hang": True}),
)
WRITES = [each["name"] for each in TOOLS[1:]]
NEEDS_CONSENT = "pay"
# Each host's protocol version, and whether it can show a form.
SEATS = ((HANDSHAKE, True), (STATELESS, True), (HANDSHAKE, False), (STATELESS, False))


class Stage:
    def __init__(self, world, diary):
        self.world, self.diary = world, diary
        self.ended = {}
        """By host: the signal that its broker was sent."""
        self._hosts = [None] * len(SEATS)
        self._seats, self._web = threading.Lock(), threading.Lock()

    def open(self):
        self.world.mock("old", *TOOLS)
        self.world.mock("new", *TOOLS, era="stateless")
        self._start_web(self.world.mock("web", *TOOLS), port=0)
        # Each effect names the call that caused it. No repeat ages out during the run.
        written = {"inject": {"call_id": "call.id"}, "repeat_window": 86400}
        tools = {"*": {"timeout": 10}} | {f"*__{name}": written for name in WRITES}
        for name in ("late", "mute"):
            tools[f"*__{name}"] = written | {"timeout": TIMEOUT}
        self.world.configure(
            {"new": {"parallel_writes": True}},
            tools=tools,
            rules=[allow(*(f"*__{name}" for name in WRITES if name != NEEDS_CONSENT))],
            limits={"calls_per_minute": 0, "same_failures": 0},
        )
        with ThreadPoolExecutor() as pool:
            list(pool.map(self._seat, range(len(SEATS))))

    def _seat(self, seat):
        version, has_forms = SEATS[seat]
        answer = (lambda request: self.diary.answer(request["params"]["message"])) if has_forms else None
        with self._seats:
            host = self.world.host(version=version, answer=answer, introduce=False)
        self._hosts[seat] = host.introduce()

    def _start_web(self, mock, port):
        command = [sys.executable, "-S", MOCK_SERVER, str(mock.folder), "--http", str(port)]
        # It would print a trace for every broker that hangs up on it.
        mock.process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
        mock.port = int(mock.process.stdout.readline())
        mock.config = {"url": f"http://127.0.0.1:{mock.port}/mcp"}

    def host(self, dice, *, forms=None):
        """One whose broker is not being restarted."""

        def ready():
            return [host for host in self._hosts if host and forms in (None, host.answer is not None)]

        return dice.choice(eventually(ready, within=PATIENCE))

    def _stdio_server(self, dice):
        def children():
            with suppress(psutil.NoSuchProcess):
                return psutil.Process(self.host(dice).process.pid).children()

        return dice.choice(eventually(children))

    def kill_a_broker(self, dice):
        self._restart_broker(dice, signal.SIGKILL)

    def terminate_a_broker(self, dice):
        self._restart_broker(dice, signal.SIGTERM)

    def _restart_broker(self, dice, signal_number):
        host = self.host(dice)
        with self._seats:
            if host not in self._hosts:
                return
            self._hosts[seat := self._hosts.index(host)] = None
        self.ended[host] = signal_number
        host.process.send_signal(signal_number)
        host.process.wait(PATIENCE)
        self._seat(seat)

    def stall_a_broker(self, dice):
        _stall(self.host(dice).process.pid, dice)

    def kill_a_stdio_server(self, dice):
        with suppress(psutil.NoSuchProcess):
            self._stdio_server(dice).kill()

    def stall_a_stdio_server(self, dice):
        _stall(self._stdio_server(dice).pid, dice)

    def kill_the_http_server(self, dice):
        with self._web:
            (mock := self.world.mocks["web"]).stop()
            self._start_web(mock, mock.port)

    def stall_the_http_server(self, dice):
        with self._web:
            _stall(self.world.mocks["web"].process.pid, dice)


def _stall(pid, dice):
    with suppress(psutil.NoSuchProcess):
        (process := psutil.Process(pid)).suspend()
        try:
            time.sleep(dice.uniform(0.2, 2))
        finally:
            process.resume()


FAULTS = (
    Stage.kill_a_broker,
    Stage.terminate_a_broker,
    Stage.stall_a_broker,
    Stage.kill_a_stdio_server,
    Stage.stall_a_stdio_server,
    Stage.kill_the_http_server,
    Stage.stall_the_http_server,
)
