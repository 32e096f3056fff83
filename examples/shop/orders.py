"""The `shop` server: orders, refunds and exports."""

import csv
import io
import sqlite3
from typing import Annotated, Literal

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from pydantic import BaseModel, Field

from . import faults
from .annotations import READ, WRITE
from .database import seed, transaction

server = MCPServer("shop", log_level="WARNING")

OrderId = Annotated[str, Field(description="Such as order-1.")]
Amount = Annotated[float, Field(description="In euros.", json_schema_extra={"multipleOf": 0.01})]
Reason = Literal["damaged", "late", "unwanted"]
DryRun = Annotated[bool, Field(description="Only check that it could be paid.")]


class Order(BaseModel):
    order_id: str
    customer_id: str
    item: str
    status: str
    total: float
    refundable: float


class Refund(BaseModel):
    refund_id: int | None
    order_id: str
    amount: float


class RefundSearch(BaseModel):
    found: bool
    refund: Refund | None = None


def _order(row: sqlite3.Row) -> Order:
    return Order(**row, total=row["cents"] / 100, refundable=row["cents_left"] / 100)


def _order_row(database: sqlite3.Connection, order_id: str) -> sqlite3.Row:
    row: sqlite3.Row | None = database.execute("SELECT * FROM balances WHERE order_id = ?", [order_id]).fetchone()
    if row is None:
        raise ToolError("There is no such order.")
    return row


def _csv(query: str) -> str:
    text = io.StringIO()
    with transaction() as database:
        rows = database.execute(query)
        csv.writer(text).writerows([[column[0] for column in rows.description], *rows])
    return text.getvalue()


@server.tool(annotations=READ)
def list_orders(user_id: str) -> list[Order]:
    """List the customer's orders."""
    with transaction() as database:
        return [_order(row) for row in database.execute("SELECT * FROM balances WHERE customer_id = ?", [user_id])]


@server.tool(annotations=READ)
def get_order(order_id: OrderId) -> Order:
    """Look up an order, with its status and what is left."""
    with transaction() as database:
        return _order(_order_row(database, order_id))


def pay_back(
    database: sqlite3.Connection, order_id: str, cents: int, reason: str, user_id: str, request_id: str, dry_run: bool
) -> Refund:
    # Toolkeeper checks this before anyone is asked. Only the shop can check it in the payment's own transaction.
    if not 0 < cents <= _order_row(database, order_id)["cents_left"]:
        raise ToolError("That amount cannot be refunded on this order.")
    if dry_run:
        return Refund(refund_id=None, order_id=order_id, amount=cents / 100)
    (refund_id,) = database.execute(
        "INSERT INTO refunds VALUES (NULL, ?, ?, ?, ?, ?) RETURNING refund_id",
        [order_id, cents, reason, user_id, request_id],
    ).fetchone()
    return Refund(refund_id=refund_id, order_id=order_id, amount=cents / 100)


@server.tool(annotations=WRITE)
def create_refund(
    order_id: OrderId, amount: Amount, reason: Reason, user_id: str, request_id: str, dry_run: DryRun = False
) -> Refund:
    """Pay money back on an order."""
    with transaction() as database:
        refund = pay_back(database, order_id, round(amount * 100), reason, user_id, request_id, dry_run)
        faults.crash_if_asked(faults.BEFORE_COMMIT)
    faults.crash_if_asked(faults.AFTER_COMMIT)
    return refund


@server.tool(annotations=READ)
def find_refund(request_id: str, user_id: str) -> RefundSearch:
    """Find out whether a request led to a refund."""
    with transaction() as database:
        row = database.execute(
            "SELECT * FROM refunds WHERE request_id = ? AND user_id = ?", [request_id, user_id]
        ).fetchone()
    return RefundSearch(found=row is not None, refund=Refund(**row, amount=row["cents"] / 100) if row else None)


@server.tool(annotations=READ, structured_output=False)
def export_customers() -> str:
    """Export every customer's id and email address as CSV."""
    return _csv("SELECT * FROM customers")


@server.tool(annotations=READ, structured_output=False)
def export_orders() -> str:
    """Export every order of every customer as CSV."""
    return _csv("SELECT * FROM balances")


if __name__ == "__main__":
    seed()
    server.run()
