"""A server as a child process, which ends with everything that it started."""

import asyncio
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from subprocess import PIPE
from typing import Any

import anyio
from anyio.abc import ByteReceiveStream, Process
from mcp.client.stdio import get_default_environment
from mcp.os.posix.utilities import terminate_posix_process_tree
from mcp.os.win32 import utilities as windows

from broker.background import Background
from broker.upstream.channel import Channel, Unreachable, diagnose_pipe
from broker.upstream.logfile import ServerLog
from broker.upstream.settings import ServerSettings
from broker.wire import LinePeer

# Together under the two seconds that hosts give Toolkeeper itself before they signal it.
GRACE_AFTER_END_OF_INPUT = 0.7
GRACE_AFTER_SIGTERM = 0.7
_EXIT_POLL = 0.2


@asynccontextmanager
async def open_process(settings: ServerSettings, log: ServerLog) -> AsyncIterator[Channel]:
    process = await _spawn(settings)
    assert process.stdin and process.stdout and process.stderr
    peer = LinePeer(process.stdin.send, on_noise=lambda line: log.write(f"stdout: {line.decode(errors='replace')}"))
    pumps = Background()

    async def read_output(output: ByteReceiveStream) -> None:
        try:
            await _pump(output, peer.feed)
            await _exited(process, within=0.2)
        finally:
            peer.close()

    async def notice_exit() -> None:
        # A grandchild can hold the pipe open after the server itself has gone.
        while process.returncode is None:
            await asyncio.sleep(_EXIT_POLL)
        await asyncio.sleep(_EXIT_POLL)
        peer.close()

    for work in (read_output(process.stdout), _pump(process.stderr, log.feed), notice_exit()):
        pumps.start(work)
    try:
        yield Channel(peer, "pipe", diagnose_pipe, lambda: _exit_status(process))
    finally:
        ending = asyncio.ensure_future(_end(process, pumps))
        try:
            await asyncio.shield(ending)
        finally:
            await ending
            log.flush()


async def _spawn(settings: ServerSettings) -> Process:
    assert settings.command
    environment = get_default_environment() | settings.env
    try:
        if sys.platform == "win32":
            command, stderr = windows.get_windows_executable_command(settings.command), PIPE
            return await windows.create_windows_process(command, list(settings.args), environment, stderr, settings.cwd)
        return await anyio.open_process(
            [settings.command, *settings.args], env=environment, stderr=PIPE, cwd=settings.cwd, start_new_session=True
        )
    except FileNotFoundError:
        if settings.cwd and not settings.cwd.is_dir():
            raise Unreachable(f"its folder {settings.cwd} does not exist") from None
        raise Unreachable(f"the command `{settings.command}` was not found") from None
    except (OSError, ValueError) as error:
        raise Unreachable(f"`{settings.command}` cannot be started: {error}") from None


async def _pump(stream: ByteReceiveStream, feed: Callable[[bytes], Any]) -> None:
    with suppress(anyio.ClosedResourceError, anyio.BrokenResourceError, OSError):
        async for chunk in stream:
            feed(chunk)


def _exit_status(process: Process) -> str | None:
    return None if process.returncode is None else f"it exited with status {process.returncode}"


async def _exited(process: Process, within: float) -> None:
    with anyio.move_on_after(within):
        while process.returncode is None:
            await asyncio.sleep(0.01)


async def _end(process: Process, pumps: Background) -> None:
    assert process.stdin
    with suppress(OSError, anyio.BrokenResourceError):
        await process.stdin.aclose()
    await _exited(process, within=GRACE_AFTER_END_OF_INPUT)
    # Even after a clean exit: a launcher can leave its children behind.
    if sys.platform == "win32":
        await windows.terminate_windows_process_tree(process)
    else:
        await terminate_posix_process_tree(process, GRACE_AFTER_SIGTERM)
    await pumps.stop()
    with anyio.move_on_after(1), suppress(OSError):
        await process.aclose()
