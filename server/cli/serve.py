"""`toolkeeper serve`."""

import asyncio
import logging
from pathlib import Path

import click

from broker.core import Broker
from server.cli.options import config_option, log_to_stderr
from server.config import Config, config_path, load_config
from server.console.hosting import LocalConsole
from server.diagnosis import warn_of_idle_globs
from server.protocol.stdio import serve_stdio
from server.reloading import follow_config, stamp


@click.command()
@config_option
def serve(config_file: Path | None) -> None:
    """Run the broker, for a host to speak to over stdio."""
    path = config_path(config_file)
    loaded = stamp(path)
    config = load_config(path)
    log_to_stderr(logging.INFO)
    asyncio.run(_serve(config, path, loaded))


async def _serve(config: Config, path: Path, loaded: tuple[int, ...] | None) -> None:
    async with Broker(config) as broker:
        broker.chores.start(follow_config(broker, path, loaded))
        broker.chores.start(warn_of_idle_globs(broker))
        console = LocalConsole(broker)
        broker.announcers.append(console.announce)
        broker.chores.start(console.stand_by())
        await serve_stdio(broker)
