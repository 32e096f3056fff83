"""The `helpdesk` server: where a complaint belongs."""

from mcp.server.mcpserver import MCPServer
from pydantic import BaseModel

from .annotations import READ, WRITE
from .database import seed, transaction

server = MCPServer("helpdesk", log_level="WARNING")


class Ticket(BaseModel):
    ticket_id: int
    message: str


@server.tool(annotations=WRITE)
def open_ticket(message: str, user_id: str) -> Ticket:
    """Pass a complaint or a question on to the support staff."""
    with transaction() as database:
        row = database.execute("INSERT INTO tickets VALUES (NULL, ?, ?) RETURNING *", [user_id, message]).fetchone()
    return Ticket(**row)


@server.tool(annotations=READ)
def list_tickets(user_id: str) -> list[Ticket]:
    """List the customer's support tickets."""
    with transaction() as database:
        return [Ticket(**row) for row in database.execute("SELECT * FROM tickets WHERE user_id = ?", [user_id])]


if __name__ == "__main__":
    seed()
    server.run()
