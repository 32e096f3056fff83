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
from broker.upstream.supervisor import START_WAIT, Upstream
from catalog.inventory import Catalog, Source, View
from catalog.principal import Principal

REVIEW_EVERY = 2.0


class Fleet:
    def __init__(self, settings: Settings, mask: Callable[[str], str], pinning: Pinning) -> None:
        self._pinning = pinning
        self.settings = settings
        self.audience = Audience(mask, self._forget_policies)
        self._upstreams: dict[str, Upstream] = {}
        self._running: dict[Upstream, asyncio.Task[None]] = {}
        self._tasks = Background()
        self._catalogs: dict[str | None, Catalog] = {}
        self._policies: dict[Principal, Policy] = {}
        self.reconfigure(settings)

    def reconfigure(self, settings: Settings) -> None:
        """Servers whose definition is unchanged keep running. The others finish their calls first."""
        self.settings, before = settings, self._upstreams
        self._upstreams = {}
        for name, server in settings.servers.items():
            if server.disabled:
                continue
            if name in before and before[name].settings.is_started_as(server):
                self._upstreams[name] = before.pop(name)
                self._upstreams[name].settings = server
            else:
                self._upstreams[name] = Upstream(name, server, settings.state_dir, self.audience, self._pinning)
        was_running = bool(self._running)
        for upstream in before.values():
            if task := self._running.pop(upstream, None):
                self._tasks.start(_retire(upstream, task))
        self.audience.changed()
        if was_running:
            self.start(*self.reachable(settings.principal))
            for upstream in self._running:
                self._tasks.start(upstream.review())

    def upstreams(self, principal: Principal) -> dict[str, Upstream]:
        return self._upstreams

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


async def _retire(upstream: Upstream, supervisor: asyncio.Task[None]) -> None:
    while upstream.connection and upstream.connection.callers:
        await asyncio.sleep(0.1)
    supervisor.cancel()
