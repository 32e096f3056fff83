"""`toolkeeper serve`."""

import asyncio
import logging
from pathlib import Path

import click

from broker.core import Broker
from server.cli.options import config_option, log_to_stderr
from server.config import Config, load_config
from server.protocol.stdio import serve_stdio


@click.command()
@config_option
def serve(config_file: Path | None) -> None:
    """Run the broker, for a host to speak to over stdio."""
    config = load_config(config_file)
    log_to_stderr(logging.INFO)
    asyncio.run(_serve(config))


async def _serve(config: Config) -> None:
    async with Broker(config) as broker:
        await serve_stdio(broker)
