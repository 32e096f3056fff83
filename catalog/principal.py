"""Who is calling."""

import getpass
from functools import cached_property

from pydantic import Field

from catalog.section import Section
from catalog.values import Object, compact


class Principal(Section):
    """A caller. It comes from the config or a verified token, never from a call."""

    id: str = Field(default_factory=getpass.getuser, min_length=1)
    """Who is calling. Default: the OS user."""
    tenant: str | None = None
    """Which of `tenants` they belong to."""
    scopes: tuple[str, ...] = ()
    """What they may do; matched against each tool's `requires`."""
    roles: tuple[str, ...] = ()
    """For rules to read."""
    issuer: str = "local"
    """Who vouches for `id`."""

    @cached_property
    def key(self) -> str:
        """What makes two callers the same one."""
        return compact([self.issuer, self.tenant, self.id])

    @cached_property
    def plain(self) -> Object:
        return self.model_dump(mode="json")
