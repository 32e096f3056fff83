"""Following the config file while a broker runs."""

import asyncio
import logging
from pathlib import Path

from broker.core import Broker
from server.config import ConfigError, load_config

log = logging.getLogger(__name__)
POLL = 0.25
_NEED_A_RESTART = ("state_dir", "ledger", "auth")


def stamp(path: Path) -> tuple[int, ...] | None:
    try:
        found = path.stat()
    except OSError:
        return None
    return found.st_mtime_ns, found.st_ctime_ns, found.st_size, found.st_ino


async def follow_config(broker: Broker, path: Path, loaded: tuple[int, ...] | None) -> None:
    """`loaded` is the file's stamp from before it was first read."""

    def stamps() -> list[tuple[int, ...] | None]:
        return [stamp(path), *map(stamp, broker.settings.guarded_files[1:])]

    seen = in_force = [loaded, *stamps()[1:]]
    while True:
        await asyncio.sleep(POLL)
        # A file that is still being written can be valid and yet lack its last rules.
        previous, seen = seen, stamps()
        if seen == in_force or seen != previous:
            continue
        in_force = seen
        try:
            config = await asyncio.to_thread(load_config, path)
        except ConfigError as error:
            broker.config_problem = str(error)
            log.error("The config was not reloaded, and the last good one stays in force.\n%s", error)
            continue
        kept = {key: getattr(broker.settings, key) for key in _NEED_A_RESTART}
        kept["ledger"] = kept["ledger"].model_copy(update={"retention_days": config.ledger.retention_days})
        if changed := [key for key, value in kept.items() if getattr(config, key) != value]:
            log.warning("A change to %s takes effect when Toolkeeper is next started.", " and ".join(changed))
        broker.config_problem = None
        broker.reconfigure(config.model_copy(update=kept))
        log.info("The config was reloaded.")
