"""A server's resources and prompts, each governed as if it were one read tool."""

from dataclasses import dataclass, field

from catalog.values import Object

RESOURCES, PROMPTS = ":resources", ":prompts"
# The last three are those of a completion request.
_ARGUMENTS = {
    RESOURCES: ("uri", "ref", "argument", "context"),
    PROMPTS: ("name", "arguments", "ref", "argument", "context"),
}
FEATURES: dict[str, Object] = {
    tool: {"name": tool, "inputSchema": {"type": "object", "properties": {name: {} for name in names}}}
    for tool, names in _ARGUMENTS.items()
}


@dataclass(frozen=True)
class Extras:
    """What a server offers besides tools."""

    resources: list[Object] = field(default_factory=list)
    templates: list[Object] = field(default_factory=list)
    prompts: list[Object] = field(default_factory=list)
