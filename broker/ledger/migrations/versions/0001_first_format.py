"""The first format of the ledger."""

from alembic import op
from sqlalchemy import BigInteger, Column, Double, Integer, Text, text

revision = "0001"
down_revision = None

Sequence = BigInteger().with_variant(Integer, "sqlite")


def _texts(*names: str, nullable: bool = False) -> list[Column[str]]:
    return [Column(name, Text, nullable=nullable) for name in names]


def _times(*names: str, nullable: bool = False) -> list[Column[float]]:
    return [Column(name, Double, nullable=nullable) for name in names]


def upgrade() -> None:
    head = op.create_table(
        "head",
        Column("id", Integer, primary_key=True, autoincrement=False),
        Column("seq", Sequence, nullable=False),
        *_texts("call_id", "signature", "key_proof", "key", nullable=True),
    )
    op.bulk_insert(head, [{"id": 1, "seq": 0}])

    op.create_table(
        "calls",
        Column("seq", Sequence, primary_key=True, autoincrement=False),
        *_times("time"),
        *_texts("call_id", "owner", "principal", "tool", "outcome", "signature"),
        *_texts("previous", "tenant", "code", "trace_id", "identity", "request_key", "holder", nullable=True),
        *_times("in_doubt_until", "effect_time", nullable=True),
        *_texts("proposal", "checks"),
        *_texts("command", "receipt", nullable=True),
    )
    op.create_index("calls_by_id", "calls", ["call_id"], unique=True)
    op.create_index("calls_by_time", "calls", ["time", "seq"])
    for name, columns in {
        "calls_by_identity": ["identity", "effect_time"],
        "calls_by_request_key": ["request_key"],
        "calls_by_effect_time": ["effect_time"],
    }.items():
        present = text(f"{columns[-1]} IS NOT NULL")
        op.create_index(name, "calls", columns, sqlite_where=present, postgresql_where=present)

    op.create_table(
        "approvals",
        Column("approval_id", Text, primary_key=True),
        *_texts("call_id", "call_key", "owner", "principal", "identity", "binding", "state"),
        *_texts("tenant", "repeat_of", "decided_by", "decided_in", nullable=True),
        *_times("created", "expires"),
        *_texts("question"),
    )
    op.create_index("approvals_by_state", "approvals", ["state", "identity"])

    op.create_table(
        "shortlists",
        Column("shortlist_id", Text, primary_key=True),
        *_times("time"),
        *_texts("tenant", nullable=True),
        *_texts("owner", "record"),
    )
    op.create_index("shortlists_by_time", "shortlists", ["time"])

    op.create_table(
        "grants",
        Column("grant_id", Text, primary_key=True),
        *_texts("approval_id", "owner", "tool", "contract"),
        *_times("created", "expires"),
        *_times("revoked", nullable=True),
    )
    op.create_index("grants_by_owner", "grants", ["owner", "expires"])

    op.create_table(
        "uses", *(Column(name, Text, primary_key=True) for name in ("tenant", "tool", "query")), *_times("time")
    )
    op.create_table("pins", Column("server", Text, primary_key=True), *_texts("pinned"))
    op.create_table("definitions", Column("digest", Text, primary_key=True), *_texts("definition"))
    op.create_table("logins", Column("key", Text, primary_key=True), *_texts("sealed"))

    op.create_table(
        "notes",
        Column("key", Text, primary_key=True),
        *_texts("topic", "author"),
        *_times("created", "expires"),
        *_texts("value"),
    )
    op.create_index("notes_by_topic", "notes", ["topic", "created"])
    op.create_index("notes_by_expiry", "notes", ["expires"])
