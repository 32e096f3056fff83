"""The shop's database, in `state/` under the working folder. Money is stored in cents."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

STATE = Path("state")
DATABASE = STATE / "shop.db"

_SEED = """
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS customers (customer_id TEXT PRIMARY KEY, email TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS orders (
    order_id TEXT PRIMARY KEY, customer_id TEXT NOT NULL, item TEXT NOT NULL, status TEXT NOT NULL, cents INT NOT NULL
);
CREATE TABLE IF NOT EXISTS refunds (
    refund_id INTEGER PRIMARY KEY, order_id TEXT NOT NULL, cents INT NOT NULL CHECK (cents > 0),
    reason TEXT NOT NULL, user_id TEXT NOT NULL, request_id TEXT NOT NULL
);
CREATE TABLE IF NOT EXISTS tickets (ticket_id INTEGER PRIMARY KEY, user_id TEXT NOT NULL, message TEXT NOT NULL);
CREATE VIEW IF NOT EXISTS balances AS
    SELECT *, cents - (SELECT coalesce(sum(cents), 0) FROM refunds WHERE order_id = orders.order_id) AS cents_left
    FROM orders;

INSERT OR IGNORE INTO customers VALUES
    ('customer-1', 'customer-1@example.com'),
    ('customer-2', 'customer-2@example.com');
INSERT OR IGNORE INTO orders VALUES
    ('order-1', 'customer-1', 'Tea set', 'delivered', 8000),
    ('order-2', 'customer-1', 'Desk lamp', 'delivered', 3990),
    ('order-3', 'customer-2', 'Headphones', 'shipped', 12900);
COMMIT;
"""


def seed() -> None:
    """Creates whatever is missing. Both servers do so as they start, side by side."""
    STATE.mkdir(mode=0o700, exist_ok=True)
    with closing(sqlite3.connect(DATABASE)) as database:
        database.executescript(_SEED)


@contextmanager
def transaction() -> Iterator[sqlite3.Connection]:
    """Takes the write lock first, so that a balance that was read still holds at the commit."""
    with closing(sqlite3.connect(DATABASE)) as database, database:
        database.row_factory = sqlite3.Row
        database.execute("BEGIN IMMEDIATE")
        yield database
