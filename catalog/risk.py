"""How much harm a tool can do, judged from its definition."""

import re

from catalog.settings import RISKS, Risk
from catalog.values import Object

# Only verbs that are hardly ever nouns: `commit_info`, `post_list` and `run_status` are reads.
WRITE_VERBS = frozenset(
    {
        *("add", "append", "approve", "cancel", "create", "delete", "destroy", "disable", "drop", "edit", "enable"),
        *("erase", "insert", "kill", "modify", "move", "overwrite", "publish", "purge", "remove", "rename", "reset"),
        *("revoke", "save", "send", "set", "submit", "terminate", "truncate", "update", "upload", "upsert", "wipe"),
        "write",
    }
)
_FIRST_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+")


def hint(definition: Object, name: str) -> bool | None:
    value: bool | None = (definition.get("annotations") or {}).get(name)
    return value


def write_verb(tool: str) -> str | None:
    word = _FIRST_WORD.match(tool)
    return word[0].lower() if word and word[0].lower() in WRITE_VERBS else None


def declared_risk(definition: Object, *, trusted: bool = True) -> tuple[Risk, str]:
    """The risk that a definition implies, and why."""
    doubt = ""
    if hint(definition, "readOnlyHint"):
        verb = write_verb(definition["name"])
        if trusted and not verb:
            return "read", "it is annotated read-only"
        doubt = f"its name starts with '{verb}'" if trusted else "this server's annotations are not trusted"
    if hint(definition, "destructiveHint") is False:
        return "write", doubt or "it is annotated as not destructive"
    return "destructive", doubt or "its annotations do not rule out harm"


def higher(first: Risk, second: Risk) -> Risk:
    return max(first, second, key=RISKS.index)
