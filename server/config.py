"""The config file: where it is, and what its variables and relative paths mean."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import platformdirs

from broker.settings import Settings
from broker.upstream.settings import ServerSettings
from broker.version import NAME
from catalog.values import Object
from server.documents import ConfigError as ConfigError
from server.documents import Document, read_document
from server.exports import read_export

_VARIABLE = re.compile(r"\$\{([A-Za-z_]\w*)(?::-([^}]*))?\}")
_HOST_KEYS = {"serverUrl": "url", "httpUrl": "url"}
_HOST_TRANSPORTS = {"streamable-http": "http", "streamableHttp": "http"}


class Config(Settings):
    """A config file, checked."""


def config_path(given: Path | None = None) -> Path:
    chosen = given or os.environ.get("TOOLKEEPER_CONFIG")
    path = Path(chosen) if chosen else platformdirs.user_config_path(NAME, appauthor=False) / "toolkeeper.yaml"
    return path.expanduser().absolute()


def load_config(path: Path | None = None, *, with_team_pins: bool = True) -> Config:
    path = config_path(path)
    if not path.exists():
        raise ConfigError(f"{path}: there is no such file. Name a config with --config or TOOLKEEPER_CONFIG.")
    document = read_document(path)
    if not isinstance(document.data, dict):
        raise ConfigError(document.fault([], "must be a mapping with a `servers` key"))
    data, renamed = dict(document.data), {}
    if "mcpServers" in data and "servers" not in data:
        if ignored := next((key for key in ("rules", "tenants") if key in data), None):
            raise ConfigError(
                document.fault([ignored], "would be ignored beside `mcpServers`; rename that to `servers`")
            )
        data, renamed = {"servers": _from_host(document)}, {"servers": "mcpServers"}

    folder = path.parent
    data["principal"] = data.get("principal") or {}
    data["state_dir"] = _beside(folder, data.get("state_dir") or platformdirs.user_state_dir(NAME, appauthor=False))
    if "servers" in data:
        data["servers"] = _servers(data["servers"] or {}, folder)
    if isinstance(telemetry := data.get("telemetry"), dict):
        data["telemetry"] = telemetry | {"file": _beside(folder, telemetry.get("file"))}
    if isinstance(contracts := data.get("contracts"), dict):
        data["contracts"] = contracts | {"pins": _beside(folder, contracts.get("pins")) if with_team_pins else None}
    config = document.validate(Config, data | {"guarded_files": [path], "team_pins": None}, renamed)
    if (pins := config.contracts.pins) is None:
        return config
    return config.model_copy(update={"guarded_files": (path, pins), "team_pins": read_export(pins)})


def _from_host(document: Document) -> Any:
    """A host's own file works as it is: what Toolkeeper has no key for is the host's business."""
    servers = document.data["mcpServers"]
    if not isinstance(servers, dict):
        return servers
    return {name: _known_keys(server) if isinstance(server, dict) else server for name, server in servers.items()}


def _known_keys(server: Object) -> Object:
    renamed = {_HOST_KEYS.get(key, key): value for key, value in server.items()}
    renamed["type"] = _HOST_TRANSPORTS.get(str(server.get("type")), server.get("type"))
    return {key: value for key, value in renamed.items() if key in ServerSettings.model_fields}


@dataclass
class _Expansion:
    used: dict[str, str] = field(default_factory=dict)
    unset: dict[str, None] = field(default_factory=dict)

    def expand(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self.expand(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.expand(item) for item in value]
        return _VARIABLE.sub(self._value, value) if isinstance(value, str) else value

    def _value(self, found: re.Match[str]) -> str:
        name, default = found[1], found[2]
        value = os.environ.get(name)
        if value is None and default is None:
            self.unset[name] = None
            return found[0]
        self.used[name] = value or default or ""
        return self.used[name]


def _servers(servers: Any, folder: Path) -> Any:
    if not isinstance(servers, dict):
        return servers
    return {name: _server(server, folder) if isinstance(server, dict) else server for name, server in servers.items()}


def _server(written: Object, folder: Path) -> Object:
    expansion = _Expansion()
    server: Object = expansion.expand(written)
    if isinstance(command := server.get("command"), str) and Path(command).name != command:
        server["command"] = _beside(folder, command)
    if isinstance(roots := server.get("roots"), list):
        server["roots"] = [_beside(folder, root) for root in roots]
    server["cwd"] = _beside(folder, server.get("cwd") or ".")
    return server | {"variables": expansion.used, "unset_variables": list(expansion.unset)}


def _beside(folder: Path, path: Any) -> Any:
    # Links stay as they are: a virtual environment's `python` is one, and means something else once resolved.
    return os.path.normpath(folder / os.path.expanduser(path)) if isinstance(path, str) else path  # noqa: PTH111
