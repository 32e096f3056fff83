"""`toolkeeper ledger`."""

from contextlib import closing
from pathlib import Path

import click

from broker.ledger.copying import copy_ledger, refused
from broker.ledger.database import Database
from broker.ledger.holders import FileHolders
from broker.ledger.store import backend_of
from broker.settings import LedgerSettings
from server.cli.options import config_option, json_option, open_ledger
from server.cli.output import out, plain, print_json
from server.config import load_config


@click.group()
def ledger() -> None:
    """Move the ledger to PostgreSQL."""


@ledger.command()
@click.option(
    "--from",
    "folder",
    type=click.Path(path_type=Path),
    metavar="FOLDER",
    help="The folder of ledger.db. Default: the config's state_dir.",
)
@config_option
@json_option
def copy(folder: Path | None, config_file: Path | None, as_json: bool) -> None:
    """Copy a SQLite ledger into the empty database at `ledger.url`."""
    config = load_config(config_file)
    folder = folder or config.state_dir
    if config.ledger.url is None:
        raise click.UsageError("Set `ledger.url` in the config to the database to copy into.")
    if not (folder / "ledger.db").is_file():
        raise click.UsageError(f"There is no ledger.db in {folder}. Name its folder with --from.")
    if FileHolders(folder).any_alive():
        raise refused(f"a broker is still writing to the ledger in {folder}. Stop it first")

    given = config.ledger.key
    local = LedgerSettings(key=None if (folder / "ledger.key").exists() else given)
    with (
        open_ledger(config.model_copy(update={"state_dir": folder, "ledger": local})) as source,
        closing(Database(backend_of(config)[0])) as target,
    ):
        if given and given.get_secret_value() != source.key.text:
            raise refused(f"`ledger.key` in the config must be the key of the entries, from {folder / 'ledger.key'}")
        rows = copy_ledger(source, target, with_key=given is None)
        unsettled = [entry.call_id for entry in source.entries.unsettled()]
    if as_json:
        print_json({"rows": rows, "unsettled": unsettled})
        return
    out.print(plain(f"Copied the ledger to {target.name}, and verified it there. Entries: {rows['calls']:,}."))
    if unsettled:
        out.print(f"Unsettled, as before: {len(unsettled):,}. `toolkeeper approvals` lists yours.")
