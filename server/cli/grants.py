"""`toolkeeper grants` and `revoke`."""

from pathlib import Path

import click

from broker.inert import inert
from server.cli.options import config_option, json_option, open_ledger
from server.cli.output import local_time, out, plain, print_json, print_table
from server.config import load_config


@click.command()
@config_option
@json_option
def grants(config_file: Path | None, as_json: bool) -> None:
    """List the tools that you have allowed for an hour."""
    config = load_config(config_file)
    with open_ledger(config) as ledger:
        active = ledger.grants.active(config.principal.key)
    if as_json:
        for grant in active:
            print_json(grant.plain())
    elif active:
        print_table(
            ["grant", "until", "tool"], ([each.grant_id, local_time(each.expires), each.tool] for each in active)
        )
    else:
        out.print("No grant is in force.")


@click.command()
@click.argument("grant_id")
@config_option
@json_option
def revoke(grant_id: str, config_file: Path | None, as_json: bool) -> None:
    """End a grant, so that its tool is asked about again."""
    config = load_config(config_file)
    with open_ledger(config) as ledger:
        ended = ledger.grants.revoke(inert(grant_id), config.principal)
    if as_json:
        for grant in ended:
            print_json(grant.plain())
    else:
        out.print("Revoked:", plain(ended[0].tool), "will be asked about again.")
