"""The `shop` server after an update that would break its callers.

In `create_refund`, `reason` is now `reason_code`, `amount` is in cents, and a call is a dry run unless it says
otherwise. For the better, a `request_id` is now paid only once.
"""

from typing import Annotated

from pydantic import Field

from .annotations import WRITE
from .database import seed, transaction
from .orders import DryRun, OrderId, Reason, Refund, pay_back, server

Cents = Annotated[int, Field(description="In cents.")]

server.remove_tool("create_refund")


@server.tool(annotations=WRITE)
def create_refund(
    order_id: OrderId, amount: Cents, reason_code: Reason, user_id: str, request_id: str, dry_run: DryRun = True
) -> Refund:
    """Pay money back on an order."""
    with transaction() as database:
        query = "SELECT * FROM refunds WHERE request_id = ? AND user_id = ?"
        if paid := database.execute(query, [request_id, user_id]).fetchone():
            return Refund(**paid, amount=paid["cents"] / 100)
        return pay_back(database, order_id, amount, reason_code, user_id, request_id, dry_run)


if __name__ == "__main__":
    seed()
    server.run()
