"""What a person is asked before a call is sent, and what counts as a yes."""

import re
from dataclasses import dataclass
from typing import Any, Literal

from broker.inert import fenced, inert, inert_json
from catalog.names import alias
from catalog.values import Object, shorten

# A form is a small dialog. Each value is shortened alone, so that a long one cannot push the others out of sight.
LONGEST_VALUE_IN_A_FORM = 1000
Answer = Literal["yes", "no", "none"]


@dataclass(frozen=True)
class Question:
    tool: str
    risk: str
    reasons: list[str]
    arguments: Object
    """As they will be sent, masked."""

    def argument_lines(self, longest: int | None = None) -> list[tuple[str, str]]:
        """Names and values, inert."""
        lines = [
            (name if re.fullmatch(r"[\w.-]+", name, re.ASCII) else inert_json(name), inert_json(value))
            for name, value in self.arguments.items()
        ]
        return [(shorten(name, longest), shorten(value, longest)) for name, value in lines] if longest else lines

    def form(self) -> Object:
        """An `elicitation/create` request. Some hosts show its message as Markdown."""
        lines = [f"Tool: {inert(self.tool)}", f"Risk: {self.risk}", *(f"Why: {inert(each)}" for each in self.reasons)]
        lines.append("Arguments:" if self.arguments else "Arguments: none")
        lines += [f"  {name}: {value}" for name, value in self.argument_lines(LONGEST_VALUE_IN_A_FORM)]
        confirm = {"type": "boolean", "title": "Send this call", "default": False}
        return {
            "method": "elicitation/create",
            "params": {
                "message": f"Toolkeeper: allow `{alias(self.tool)}`?\n\n" + fenced("\n".join(lines)),
                # Some hosts cancel a form whose schema has anything more at its root.
                "requestedSchema": {"type": "object", "properties": {"confirm": confirm}, "required": ["confirm"]},
            },
        }


def read_answer(response: Any) -> Answer:
    match response:
        case {"action": "accept", "content": {"confirm": True}}:
            return "yes"
        case {"action": "decline"} | {"action": "accept", "content": {"confirm": False}}:
            return "no"
        case _:
            return "none"
