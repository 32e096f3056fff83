"""`toolkeeper schema`."""

import json
from pathlib import Path

import click

from server.cli.options import config_option
from server.config_schema import config_schema


@click.command()
@config_option
def schema(config_file: Path | None) -> None:
    """Print the JSON Schema of the config file, for an editor."""
    click.echo(json.dumps(config_schema(), indent=2))
