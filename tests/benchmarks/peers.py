"""The programs that Toolkeeper is compared with, in a virtual environment of their own."""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).parents[2]
FOLDER = ROOT / ".venv-peers"
VERSIONS = {"fastmcp": "4.2.10", "mcp": "2.4.1", "mcp-compressor": "0.38.2"}
_PRINT_VERSIONS = "import sys, importlib.metadata as m; print(*map(m.version, sys.argv[1:]))"


def program(name):
    """A program of that environment, which is made or brought up to date first."""
    programs = FOLDER / ("Scripts" if os.name == "nt" else "bin")
    python = str(programs / "python")
    if not programs.exists():
        venv.create(FOLDER, with_pip=True)
    installed = subprocess.run([python, "-c", _PRINT_VERSIONS, *VERSIONS], capture_output=True, text=True).stdout
    if installed.split() != list(VERSIONS.values()):
        pins = [f"{package}=={version}" for package, version in VERSIONS.items()]
        print(f"Installing {' '.join(pins)} into {FOLDER.name}", file=sys.stderr)
        if subprocess.run([python, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", *pins]).returncode:
            sys.exit(f"The peers could not be installed. Delete {FOLDER.name} to start afresh.")
    return str(programs / name)
