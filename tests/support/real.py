"""Configs for the real servers that `.ci/real-servers` installs, and the command of the TypeScript host."""

import subprocess
from contextlib import suppress
from pathlib import Path

from tests.support.world import ROOT, need, program

PACKAGES = "tests/node/node_modules/@modelcontextprotocol"
ENVIRONMENT = ".venv-servers"


def _installed(folder):
    """A linked git worktree borrows what the main checkout has installed."""
    here = ROOT / folder
    if not here.exists() and (ROOT / ".git").is_file():
        common = git_output(ROOT, "rev-parse", "--path-format=absolute", "--git-common-dir")
        if (there := Path(common).parent / folder).exists():
            here.parent.mkdir(parents=True, exist_ok=True)
            with suppress(FileExistsError):  # Tests run side by side.
                here.symlink_to(there)
    return here


def _file(folder, inside, what):
    path = _installed(folder) / inside
    return str(need(path.exists() and path, what))


def _npm_server(name, *args):
    script = _file(PACKAGES, f"{name}/dist/index.js", f"@modelcontextprotocol/{name}")
    return {"command": program("node"), "args": [script, *map(str, args)]}


def filesystem(*folders):
    return _npm_server("server-filesystem", *folders)


def memory(file):
    return _npm_server("server-memory") | {"env": {"MEMORY_FILE_PATH": str(file)}}


def everything():
    return _npm_server("server-everything", "stdio")


def git(repository):
    command = _file(ENVIRONMENT, "bin/mcp-server-git", "mcp-server-git")
    return {"command": command, "args": ["--repository", str(repository)]}


def typescript_host():
    _file(PACKAGES, "sdk/package.json", "@modelcontextprotocol/sdk")
    return [program("node"), str(ROOT / "tests/node/host.js")]


def git_output(folder, *words, environment=None):
    return subprocess.check_output([program("git"), "-C", folder, *words], text=True, env=environment).strip()


def new_repository(folder, environment):
    """A repository with one commit."""
    folder.mkdir()
    for words in (
        ("init", "--initial-branch", "main"),
        ("config", "user.name", "Test"),
        ("config", "user.email", "test@example.invalid"),
        ("commit", "--allow-empty", "--message", "Start"),
    ):
        git_output(folder, *words, environment=environment)
    return folder
