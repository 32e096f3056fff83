"""The `servers` section of the config."""

from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, model_validator
from pydantic.json_schema import SkipJsonSchema

from catalog.names import SEPARATOR
from catalog.section import Section
from catalog.values import digest


def _server_name(name: str) -> str:
    if not name or SEPARATOR in name or name.endswith("_"):
        raise ValueError(f"a server's name cannot be empty, hold `{SEPARATOR}` or end in `_`")
    return name


def _as_typed(value: Any) -> Any:
    return str(value).lower() if isinstance(value, bool) else str(value) if isinstance(value, float) else value


ServerName = Annotated[str, AfterValidator(_server_name)]
Word = Annotated[str, BeforeValidator(_as_typed, json_schema_input_type=str | float | bool)]


class ServerSettings(Section):
    command: str | None = None
    """The program to start."""
    args: tuple[Word, ...] = ()
    """Its arguments."""
    env: dict[str, Word] = {}
    """Its environment, beyond a few safe variables such as `PATH` and `HOME`."""
    cwd: Path | None = None
    """Its working folder. Default: the config file's."""
    url: str | None = None
    """The address of a server that is already running."""
    headers: dict[str, Word] = {}
    """Sent with every HTTP request."""
    type: Literal["stdio", "http", "sse"] | None = None
    """The transport. Default: by whether there is a `command` or a `url`, and what answers there."""
    disabled: bool = False
    """Leave this server out."""
    trust_annotations: bool = True
    """Believe a tool that says it is read-only or idempotent."""
    roots: Literal["none", "host"] | tuple[Path, ...] = "none"
    """Which roots it is told of: `none`, the `host`'s, or a list of folders. Roots can widen a server's reach."""
    sampling: bool = False
    """Let it ask the host's model for completions."""
    prefix: bool = True
    """False lists its tools under their bare names."""
    parallel_writes: bool = False
    """Let one session's writes to it overlap."""
    sandbox: bool = False
    """Let `probe` and `eval` write to it."""

    # Filled in by whoever expands `${VAR}`.
    unset_variables: SkipJsonSchema[tuple[str, ...]] = ()
    variables: SkipJsonSchema[dict[str, str]] = {}

    @model_validator(mode="after")
    def _one_transport(self) -> Self:
        if self.disabled or self.unset_variables:
            return self
        if bool(self.command) == bool(self.url):
            raise ValueError("needs either `command` or `url`")
        if self.type and (self.type == "stdio") != bool(self.command):
            raise ValueError(f"`type: {self.type}` needs a `{'command' if self.url else 'url'}`")
        if self.url and not self.url.lower().startswith(("http://", "https://")):
            raise ValueError("`url` must start with http:// or https://")
        return self

    @cached_property
    def fingerprint(self) -> str:
        """Two definitions that differ in how the server is reached are two servers."""
        cwd = str(self.cwd) if self.command else None
        return digest([self.command, self.args, self.env, cwd, self.url, self.headers, self.unset_variables])
