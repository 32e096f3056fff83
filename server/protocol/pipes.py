"""This process's own standard input and output, taken over for the protocol alone."""

import asyncio
import os
import stat
import sys
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

_CHUNK = 256 * 1024


class _Reader(asyncio.Protocol):
    def __init__(self, feed: Callable[[bytes], None], ended: Callable[[], None]) -> None:
        self._feed = feed
        self._ended = ended

    def data_received(self, data: bytes) -> None:
        self._feed(data)

    def connection_lost(self, exc: Exception | None) -> None:
        self._feed(b"\n")
        self._ended()


def _can_be_polled(descriptor: int) -> bool:
    mode = os.fstat(descriptor).st_mode
    return sys.platform != "win32" and (stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode))


class Pipes:
    """From here on, a stray `print` goes to standard error."""

    def __init__(self) -> None:
        sys.stdout.flush()
        self._input = os.fdopen(os.dup(0), "rb", buffering=0)
        self._output = os.fdopen(os.dup(1), "wb")
        os.dup2(2, 1)
        self._transport: asyncio.WriteTransport | None = None
        self._writer = ThreadPoolExecutor(1, "stdout")

    async def writer(self) -> Callable[[bytes], Awaitable[None]]:
        if _can_be_polled(self._output.fileno()):
            self._transport, _ = await asyncio.get_running_loop().connect_write_pipe(asyncio.Protocol, self._output)
        return self._write

    async def _write(self, data: bytes) -> None:
        if self._transport is None:
            await asyncio.get_running_loop().run_in_executor(self._writer, self._write_blocking, data)
        elif self._transport.is_closing():
            raise BrokenPipeError
        else:
            self._transport.write(data)

    def _write_blocking(self, data: bytes) -> None:
        self._output.write(data)
        self._output.flush()

    async def read(self, feed: Callable[[bytes], None], ended: Callable[[], None]) -> None:
        loop, reader = asyncio.get_running_loop(), _Reader(feed, ended)
        if _can_be_polled(self._input.fileno()):
            await loop.connect_read_pipe(lambda: reader, self._input)
            return

        def read_blocking() -> None:
            with suppress(RuntimeError):  # The loop has ended first.
                with suppress(OSError):
                    while chunk := self._input.read(_CHUNK):
                        loop.call_soon_threadsafe(reader.data_received, chunk)
                loop.call_soon_threadsafe(reader.connection_lost, None)

        threading.Thread(target=read_blocking, name="stdin", daemon=True).start()

    async def flush(self, seconds: float) -> None:
        deadline = asyncio.get_running_loop().time() + seconds
        while (
            self._transport and self._transport.get_write_buffer_size() and asyncio.get_running_loop().time() < deadline
        ):
            await asyncio.sleep(0.01)
