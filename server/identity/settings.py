"""The `auth` section of the config."""

from ipaddress import ip_address
from typing import Annotated, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, model_validator

from catalog.section import Section


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ip_address(host or "").is_loopback
    except ValueError:
        return False


def _trustworthy(url: str) -> str:
    parts = urlsplit(url)
    if not (parts.scheme == "https" and parts.hostname) and not (
        parts.scheme == "http" and is_loopback(parts.hostname)
    ):
        raise ValueError("must be an https:// address, or an http:// one on loopback")
    return url


SafeUrl = Annotated[str, AfterValidator(_trustworthy)]


class Claims(Section):
    id: str = "sub"
    """The claim that names the caller. Here and below, dots lead into nested claims."""
    tenant: str = "tenant"
    """The claim that names their tenant."""
    scopes: str = "scope"
    """The claim that holds their scopes, as a list or with spaces between. `scp` is tried as well."""
    roles: str = "roles"
    """The claim that holds their roles."""


class AuthSettings(Section):
    issuer: SafeUrl
    """Whose tokens are accepted."""
    audience: str
    """What tokens must be issued for; usually this broker's public `/mcp` address."""
    jwks_url: SafeUrl | None = None
    """Where the issuer's keys are. Default: by its discovery document."""
    resource: str | None = None
    """This broker's public `/mcp` address, where `audience` is something else."""
    origins: tuple[str, ...] = ()
    """Web pages that may call it, besides its own."""
    claims: Claims = Claims()

    @model_validator(mode="after")
    def _resource_is_an_address(self) -> Self:
        if self.resource and not self.resource.startswith(("http://", "https://")):
            raise ValueError("`resource` must be an http:// or https:// address")
        return self

    @property
    def public_url(self) -> str | None:
        return self.resource or (self.audience if self.audience.startswith(("http://", "https://")) else None)
