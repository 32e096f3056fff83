"""What a host lets each server do, from wherever that host keeps it."""

import json
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path

from catalog.names import qualify
from catalog.values import Object, dig
from server.hosts import known
from server.hosts.files import HostFile, table, words
from server.hosts.known import Place


class Stays(Exception):
    """Why a server is left with its host."""


@dataclass
class Permissions:
    tools: dict[str, list[str]] = field(default_factory=lambda: {"deny": [], "confirm": [], "allow": []})
    """By effect: globs of the server's own tool names."""
    only: list[str] | None = None

    def add(self, effect: str, tools: Iterable[str]) -> None:
        self.tools[effect] = list(dict.fromkeys([*self.tools[effect], *tools]))

    def rules(self, server: str, host: str) -> list[Object]:
        rules: list[Object] = [
            {"id": f"{server}-{effect}-from-{host}", "tools": [qualify(server, each) for each in tools]}
            | {"effect": effect}
            for effect, tools in self.tools.items()
            if tools
        ]
        if self.only is not None:
            # A host's list is about tools; it never kept a server's resources and prompts back.
            names = json.dumps([qualify(server, each) for each in self.only], ensure_ascii=False)
            when = f'!(tool.name in {names}) && !tool.name.contains("__:")'
            rules.append(
                {"id": f"{server}-only-from-{host}", "tools": [qualify(server, "*")], "when": when, "effect": "deny"}
            )
        return rules


class HostSettings:
    """The files that have a say about a place. One that cannot be parsed stops the move: it may hold a denial."""

    def __init__(self, place: Place, data: Object) -> None:
        self.place, self.data = place, data
        self._read: dict[Path, Object] = {place.path: data}

    def file(self, path: Path) -> Object:
        if path not in self._read:
            self._read[path] = HostFile.read(path).data if path.is_file() else {}
        return self._read[path]

    def layers(self) -> list[Object]:
        """The user's settings and, over them, this place's."""
        user = [self.file(known.user_files()[self.place.host][0])] if self.place.project else []
        return [*user, self.data]

    def permissions(self, name: str, server: Object) -> Permissions:
        if server.get("disabled") or server.get("enabled") is False:
            raise Stays("it is disabled")
        found = Permissions()
        for key in ("includeTools", "enabled_tools"):
            if server.get(key) is not None:
                found.only = [each.partition("(")[0] for each in words(server, key)]
        for key in ("excludeTools", "disabled_tools", "disabledTools"):
            found.add("deny", words(server, key))
        if reader := _READERS.get(self.place.host):
            reader(self, name, server, found)
        return found


def _claude_code(settings: HostSettings, name: str, server: Object, found: Permissions) -> None:
    own = settings.place.project
    projects = table(settings.file(known.user_files()[known.CLAUDE_CODE][0]), "projects")
    projects = projects | table(settings.data, "projects")
    # A user's server is restricted by every project that restricts it, and freed by none.
    layers = [(settings.file(known.claude_folder() / "settings.json"), True)]
    for folder in [own] if own else dict.fromkeys([*map(Path, projects), Path.cwd()]):
        state = table(projects, str(folder)) or table(projects, folder.as_posix())
        files = [settings.file(folder / ".claude" / each) for each in ("settings.json", "settings.local.json")]
        layers += [(layer, bool(own)) for layer in (state, *files)]
    approved = [each for layer, _ in layers for each in words(layer, "enabledMcpjsonServers")]
    chosen = approved and not any(layer.get("enableAllProjectMcpServers") for layer, _ in layers)
    if chosen and settings.place.path.name == ".mcp.json" and name not in approved:
        raise Stays("it is not among this file's servers that you have approved in Claude Code")
    spelt = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    for layer, frees in layers:
        if name in words(layer, "disabledMcpServers") + (words(layer, "disabledMcpjsonServers") if own else []):
            raise Stays("it is disabled" if own else "a project disables it")
        if layer.get("allowedMcpServers") is not None or layer.get("deniedMcpServers"):
            raise Stays("`allowedMcpServers` or `deniedMcpServers` decides whether it may run")
        if re.search(rf'"matcher": "[^"]*mcp__({spelt}|[.(\[])', json.dumps(layer.get("hooks"))):
            raise Stays("a hook watches its tools by name")
        for key, effect in {"deny": "deny", "ask": "confirm", "allow": "allow"}.items():
            for rule in words(layer, "permissions", key) if frees or effect != "allow" else []:
                if rule == f"mcp__{spelt}" or rule.startswith(f"mcp__{spelt}__"):
                    tool = rule.removeprefix(f"mcp__{spelt}").removeprefix("__") or "*"
                    if "(" in tool and effect != "allow":
                        raise Stays(f"the permission {rule} depends on arguments")
                    found.add(effect, [] if "(" in tool else [tool])
                elif effect != "allow" and (glob := re.fullmatch(r"mcp__(.*?\*.*?)(?:__(.+))?", rule)):
                    found.add(effect, [glob[2] or "*"] if fnmatchcase(spelt, glob[1]) else [])


def _cursor(settings: HostSettings, name: str, server: Object, found: Permissions) -> None:
    user, project = Path.home() / ".cursor", settings.place.project
    listed = [("allow", each) for each in words(settings.file(user / "permissions.json"), "mcpAllowlist")]
    for path in [user / "cli-config.json", *([project / ".cursor/cli.json"] if project else [])]:
        for effect in ("allow", "deny"):
            rules = words(settings.file(path), "permissions", effect)
            listed += [(effect, rule[4:-1]) for rule in rules if rule.startswith("Mcp(")]
    for effect, rule in listed:
        owner, _, tool = rule.partition(":")
        if fnmatchcase(name.lower(), owner.lower()):
            found.add(effect, [tool or "*"])


def _codex(settings: HostSettings, name: str, server: Object, found: Permissions) -> None:
    modes = {tool: dig(each, "approval_mode") for tool, each in table(server, "tools").items()}
    for tool, mode in (modes | {"*": server.get("default_tools_approval_mode")}).items():
        if mode in ("approve", "prompt"):  # The other modes ask about writes, as Toolkeeper does.
            found.add("allow" if mode == "approve" else "confirm", [tool])
        elif mode and tool != "*" and server.get("default_tools_approval_mode") == "approve":
            found.add("confirm", [tool])


def _gemini(settings: HostSettings, name: str, server: Object, found: Permissions) -> None:
    user = known.user_files()[known.GEMINI][0].parent
    if dig(settings.file(user / "mcp-server-enablement.json"), name.lower(), "enabled") is False:
        raise Stays("it is disabled")
    found.add("allow", ["*"] if server.get("trust") is True else [])

    def own(tools: list[str]) -> list[str]:
        prefix = rf"{re.escape(name)}__|mcp_{re.escape(name)}_"
        return [each[match.end() :] for each in tools if (match := re.match(prefix, each))]

    for layer in settings.layers():
        allowed = words(layer, "mcp", "allowed")
        if name in words(layer, "mcp", "excluded") + words(layer, "excludeMCPServers"):
            raise Stays("`mcp.excluded` disables it")
        if allowed and name not in allowed:
            raise Stays("`mcp.allowed` does not list it")
        if "allowMCPServers" in layer or (allowed and not dig(settings.data, "mcp", "allowed")):
            raise Stays("a list of allowed servers, which init does not edit, would keep Toolkeeper out")
        excluded = words(layer, "tools", "exclude") + words(layer, "excludeTools")
        bare = [each for each in excluded if not re.search(r"__|^mcp_|\(|shell", each, re.IGNORECASE)]
        found.add("deny", own(excluded) + bare)
        found.add("allow", own(words(layer, "tools", "allowed")))
    for folder in dict.fromkeys([user, settings.place.path.parent]):
        for path in sorted(folder.glob("policies/*.toml")):
            rules = settings.file(path).get("rule", [])
            if not isinstance(rules, list) or not all(isinstance(rule, dict) for rule in rules):
                raise Stays(f"the rules in {path} are not [[rule]] tables")
            for rule in rules:
                tools = words(rule, "toolName")
                tools = (tools or ["*"]) if dig(rule, "mcpName") in (name, "*") else own(tools)
                effect = {"allow": "allow", "ask_user": "confirm"}.get(str(dig(rule, "decision")), "deny")
                if tools and set(rule) <= {"mcpName", "toolName", "decision", "priority", "denyMessage"}:
                    found.add(effect, tools)
                elif tools and effect != "allow":
                    raise Stays(f"a rule in {path} restricts it under conditions")


def _zed(settings: HostSettings, name: str, server: Object, found: Permissions) -> None:
    for layer in settings.layers():
        for profile, chosen in table(layer, "agent", "profiles").items():
            tools = table(chosen, "context_servers", name, "tools")
            if any(tools.values()) and not dig(chosen, "enable_all_context_servers"):
                raise Stays(f"the agent profile {profile} picks its tools one by one")
            found.add("deny", [tool for tool, enabled in tools.items() if enabled is False])
        for key, rule in table(layer, "agent", "tool_permissions", "tools").items():
            if key.startswith(prefix := f"mcp:{name}:"):
                if dig(rule, "always_deny") or dig(rule, "always_confirm"):
                    raise Stays(f"the permission {key} depends on patterns")
                if (effect := str(dig(rule, "default"))) in found.tools:
                    found.add(effect, [key.removeprefix(prefix)])


_READERS: dict[known.Host, Callable[[HostSettings, str, Object, Permissions], None]] = {
    known.CLAUDE_CODE: _claude_code,
    known.CURSOR: _cursor,
    known.CODEX: _codex,
    known.GEMINI: _gemini,
    known.ZED: _zed,
}
