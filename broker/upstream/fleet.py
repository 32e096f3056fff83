"""All the upstreams of a config, and the policy that their listings give each principal."""

import asyncio
from collections.abc import Callable, Iterable

from broker.background import Background
from broker.call import Command
from broker.decision import Policy
from broker.host import LOG_LEVELS
from broker.pinning import Pinning
from broker.settings import Settings
from broker.upstream.audience import Audience
from broker.upstream.settings import ServerSettings
from broker.upstream.supervisor import START_WAIT, Upstream
from catalog.inventory import Catalog, Source, View
from catalog.principal import Principal

REVIEW_EVERY = 2.0
MOST_POLICIES = 2000


class Fleet:
    def __init__(self, settings: Settings, mask: Callable[[str], str], pinning: Pinning) -> None:
        self._pinning = pinning
        self.settings = settings
        self.audience = Audience(mask, self._forget_policies)
        self._pool: dict[tuple[str, str], Upstream] = {}
        self._by_tenant: dict[str | None, dict[str, Upstream]] = {}
        self._running: dict[Upstream, asyncio.Task[None]] = {}
        self._tasks = Background()
        self._catalogs: dict[str | None, Catalog] = {}
        self._policies: dict[Principal, Policy] = {}

    def reconfigure(self, settings: Settings) -> None:
        """Servers whose definition is unchanged keep running. The others finish their calls first."""
        self.settings, was_running = settings, bool(self._running)
        self._by_tenant.clear()
        tenants = (None, *(settings.tenants or ()))
        wanted = {_identity(*server) for tenant in tenants for server in settings.servers_of(tenant).items()}
        for identity in self._pool.keys() - wanted:
            if task := self._running.pop(upstream := self._pool.pop(identity), None):
                self._tasks.start(_retire(upstream, task))
        self.audience.changed()
        if was_running:
            self.start(*self.reachable(settings.principal))
            for upstream in self._running:
                self._tasks.start(upstream.review())

    def upstreams(self, principal: Principal) -> dict[str, Upstream]:
        return self._of_tenant(principal.tenant)

    def shared(self) -> list[Upstream]:
        """Those that some tenant reaches by the global definition."""
        layers = [tenant.servers for tenant in self.settings.tenants.values()] if self.settings.tenants else [{}]
        return [each for name, each in self._of_tenant(None).items() if any(name not in layer for layer in layers)]

    def _of_tenant(self, tenant: str | None) -> dict[str, Upstream]:
        if tenant not in self._by_tenant:
            servers = self.settings.servers_of(tenant).items()
            self._by_tenant[tenant] = {name: self._upstream(name, each) for name, each in servers if not each.disabled}
        return self._by_tenant[tenant]

    def _upstream(self, name: str, server: ServerSettings) -> Upstream:
        """Tenants share a connection exactly when they share the whole definition."""
        if (identity := _identity(name, server)) not in self._pool:
            self._pool[identity] = Upstream(name, server, self.settings.state_dir, self.audience, self._pinning)
        return self._pool[identity]

    def reachable(self, principal: Principal) -> list[Upstream]:
        """The upstreams of which a principal's tenant may see something."""
        view = self.policy(principal).view
        return [upstream for name, upstream in self.upstreams(principal).items() if view.may_reach(name)]

    def start(self, *upstreams: Upstream) -> None:
        for upstream in upstreams:
            if upstream not in self._running:
                self._running[upstream] = self._tasks.start(upstream.supervise())

    def running(self, principal: Principal, server: str) -> Upstream | None:
        if upstream := self.upstreams(principal).get(server):
            self.start(upstream)
        return upstream

    def log_of(self, command: Command) -> Callable[[str], None]:
        """Where the operator reads what the command's server said beside its answer."""
        upstream = self.upstreams(command.principal).get(command.contract.server)
        return lambda text: upstream.log.write(f"{command.call_id}: {text}") if upstream else None

    async def listed(self, principal: Principal, server: str | None = None) -> list[Upstream]:
        """Waits a while for servers that have no cached listing, and returns those still missing."""
        reachable = [each for each in self.reachable(principal) if server in (None, each.name)]
        missing = [each for each in reachable if each.listing is None]
        await self.tried(missing)
        await self.review(reachable)
        return [upstream for upstream in missing if upstream.listing is None]

    async def review(self, upstreams: Iterable[Upstream]) -> None:
        for upstream in [each for each in upstreams if each.needs_review]:
            await upstream.review()

    async def keep_reviewing(self) -> None:
        while True:
            await asyncio.sleep(REVIEW_EVERY)
            await self.review(self._running)

    async def tried(self, upstreams: list[Upstream], patience: float = START_WAIT) -> None:
        self.start(*upstreams)
        await asyncio.gather(*(upstream.first_attempt(patience) for upstream in upstreams))

    def want_logs(self, level: str) -> None:
        """Servers are asked for the most that any host wants, and each host is given its share."""
        self.audience.log_level = min(level, self.audience.log_level or level, key=LOG_LEVELS.index)
        for upstream in self._running:
            if upstream.connection:
                upstream.connection.tasks.start(upstream.connection.want_logs(level))

    def roots_changed(self, principal: Principal) -> None:
        for upstream in self.reachable(principal):
            if (
                (connection := upstream.connection)
                and connection.era == "handshake"
                and upstream.settings.roots == "host"
            ):
                connection.tasks.start(connection.notify("notifications/roots/list_changed", {}))

    def policy(self, principal: Principal) -> Policy:
        if principal not in self._policies:
            if len(self._policies) >= MOST_POLICIES:
                del self._policies[next(iter(self._policies))]
            self._policies[principal] = Policy(View(self._catalog(principal), principal), self.settings)
        return self._policies[principal]

    def _catalog(self, principal: Principal) -> Catalog:
        if principal.tenant not in self._catalogs:
            sources = {
                name: Source(upstream.listing, upstream.settings.trust_annotations, upstream.settings.prefix)
                for name, upstream in self.upstreams(principal).items()
                if upstream.listing is not None
            }
            settings = self.settings
            tenant = settings.tenant(principal.tenant)
            self._catalogs[principal.tenant] = Catalog(sources, settings.tools, tenant, settings.environment)
        return self._catalogs[principal.tenant]

    def _forget_policies(self) -> None:
        self._catalogs.clear()
        self._policies.clear()

    async def stop(self) -> None:
        await self._tasks.stop()


def _identity(name: str, server: ServerSettings) -> tuple[str, str]:
    return name, server.model_dump_json()


async def _retire(upstream: Upstream, supervisor: asyncio.Task[None]) -> None:
    while upstream.connection and upstream.connection.callers:
        await asyncio.sleep(0.1)
    supervisor.cancel()
