"""One connection to the ledger's database: opening it, migrating it, and transactions."""

import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock
from sqlalchemy import URL, Connection, Executable, NullPool, create_engine, inspect, select, text
from sqlalchemy.exc import SQLAlchemyError

from broker.errors import LedgerUnavailable
from broker.files import private_folder
from broker.ledger import tables

Row = dict[str, Any]
# Other processes hold the write lock for milliseconds. One that holds it this long is stuck, and the caller is told.
LOCK_WAIT = 10
_LOCK_HEAD = select(tables.head).with_for_update()


class Database:
    def __init__(self, state_dir: Path) -> None:
        self.path = state_dir / "ledger.db"
        self._open: Connection | None = None
        self._head: Row | None = None
        self._file: os.stat_result

    @property
    def head(self) -> Row:
        """The end of the chain, as it stands in the current transaction."""
        assert self._head is not None, "only known inside writing()"
        return self._head

    def rows(self, query: Executable, values: Mapping[str, Any] | None = None) -> list[Row]:
        with self._guarded() as connection:
            result = connection.execute(query, values)
            names = list(result.keys())
            return [dict(zip(names, row, strict=True)) for row in result.all()]

    def row(self, query: Executable, values: Mapping[str, Any] | None = None) -> Row | None:
        return next(iter(self.rows(query, values)), None)

    def change(self, statement: Executable, values: Mapping[str, Any] | Sequence[Row] | None = None) -> int:
        with self._guarded() as connection:
            return connection.execute(statement, values).rowcount

    @contextmanager
    def writing(self) -> Iterator[None]:
        """A durable transaction that no other writer overlaps. One inside another joins it."""
        if self._head is not None:
            yield
            return
        with self._guarded() as connection, _transaction(connection):
            # SQLite would go on writing to a file that was removed, where nobody else could see it.
            if not os.path.samestat(self._file, self.path.stat()):
                raise OSError("it was replaced while in use")
            try:
                self._head = self.row(_LOCK_HEAD)
                if self._head is None:
                    raise self.damaged("the head of its chain is gone")
                yield
            finally:
                self._head = None

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        """Reads that see one moment, and hold no writer up."""
        with self._guarded() as connection, _transaction(connection, "BEGIN"):
            yield

    def damaged(self, how: str) -> LedgerUnavailable:
        return LedgerUnavailable(f"The ledger {self.path} is damaged: {how}.")

    def close(self) -> None:
        if self._open is not None:
            with suppress(SQLAlchemyError):
                self._open.close()
            self._open = None

    @contextmanager
    def _guarded(self) -> Iterator[Connection]:
        try:
            if self._open is None:
                self._open = self._connect()
            yield self._open
        except (SQLAlchemyError, OSError) as error:
            self.close()
            # The library's own text would quote the statement's values.
            cause = str(getattr(error, "orig", error)).partition("\n")[0]
            raise LedgerUnavailable(f"The ledger {self.path} cannot be used: {cause}") from error

    def _connect(self) -> Connection:
        private_folder(self.path.parent)
        engine = create_engine(
            URL.create("sqlite", database=str(self.path)),
            poolclass=NullPool,
            isolation_level="AUTOCOMMIT",
            connect_args={"timeout": LOCK_WAIT},
        )
        # Switching to WAL does not wait for other connections as a transaction does.
        with FileLock(self.path.with_name("ledger.lock"), timeout=3 * LOCK_WAIT, mode=0o600):
            if not self.path.exists():
                self.path.touch(mode=0o600)
            elif not self.path.stat().st_size and self.path.with_name("ledger.key").exists():
                # The key is made after the tables. SQLite would take an emptied file for a new database.
                raise self.damaged("it is empty. Restore it, or remove it to start a new one")
            self._file = self.path.stat()
            connection = engine.connect()
            try:
                connection.exec_driver_sql("PRAGMA journal_mode=WAL")
                connection.exec_driver_sql("PRAGMA synchronous=FULL")
                self._migrate(connection)
            except BaseException:
                connection.close()
                raise
        return connection

    def _migrate(self, connection: Connection) -> None:
        versioned = inspect(connection).has_table("alembic_version")
        revision = connection.scalar(text("SELECT version_num FROM alembic_version")) if versioned else None
        if revision == tables.REVISION:
            return
        if revision is not None and revision > tables.REVISION:
            raise LedgerUnavailable(f"The ledger {self.path} has format {revision}. It needs a newer Toolkeeper.")
        from alembic import command, config, util  # Slow to import, and needed once for each format.

        logging.getLogger("alembic").setLevel(logging.WARNING)
        alembic = config.Config(attributes={"connection": connection})
        alembic.set_main_option("script_location", "broker.ledger:migrations")
        try:
            with _transaction(connection):
                command.upgrade(alembic, "head")
        except util.CommandError as error:
            raise self.damaged(f"its format {revision} is not known") from error


@contextmanager
def _transaction(connection: Connection, begin: str = "BEGIN IMMEDIATE") -> Iterator[None]:
    connection.exec_driver_sql(begin)
    try:
        yield
    except BaseException:
        with suppress(SQLAlchemyError):
            connection.exec_driver_sql("ROLLBACK")
        raise
    connection.exec_driver_sql("COMMIT")
