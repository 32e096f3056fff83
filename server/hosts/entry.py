"""The one server that a host keeps: Toolkeeper."""

import hashlib
import os
import sys
from pathlib import Path
from typing import Any

from broker.version import NAME
from catalog.values import Object
from server.hosts import known
from server.hosts.files import table, words
from server.hosts.known import Place
from server.hosts.translation import variable_name

OUTSIDE = "TOOLKEEPER_OUTSIDE_"


def is_entry(server: Any) -> bool:
    line = words(server, "command") + words(server, "args")
    return "serve" in line and (any(Path(word).stem == NAME for word in line) or "-m server serve" in " ".join(line))


def config_of(entry: Any) -> str | None:
    args = words(entry, "args")
    named = args[args.index("--config") + 1 :] if "--config" in args else words(entry, "env", "TOOLKEEPER_CONFIG")
    return named[0] if named else None


def outside_variable(project: Path) -> str:
    """True unless that project's own entry started Toolkeeper."""
    digest = hashlib.sha256(str(project).encode(errors="surrogatepass")).hexdigest()[:4]
    return OUTSIDE + variable_name(f"{project.name} {digest}")


def new_entry(place: Place, config: Path) -> Object:
    # A host started from the desktop has a short PATH, on which neither `npx` nor its `node` is found.
    env = {"PATH": os.pathsep.join(dict.fromkeys(each for each in os.get_exec_path() if Path(each).is_absolute()))}
    script = Path(sys.argv[0]).absolute()
    if script.stem == NAME:
        command = [str(script.with_suffix(".exe") if sys.platform == "win32" else script)]
    else:
        command = [sys.executable, "-P", "-m", "server"]  # -P: the project may have a `server` of its own.
        env["PYTHONPATH"] = str(Path(__file__).parents[2])
    if place.project:
        env[outside_variable(place.project)] = "false"
    typed = {"type": "stdio"} if place.host in (known.VS_CODE, known.CLAUDE_CODE) else {}
    return typed | {"command": command[0], "args": [*command[1:], "serve", "--config", str(config)], "env": env}


def passing(entry: Object, place: Place, passed: dict[str, str]) -> Object:
    if not passed:
        return entry
    if place.host is known.CODEX:
        own = listed if isinstance(listed := entry.get("env_vars"), list) else words(entry, "env_vars")
        return entry | {"env_vars": [*own, *(name for name in passed if name not in own)]}
    return entry | {"env": passed | table(entry, "env")}
