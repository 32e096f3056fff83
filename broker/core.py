"""The parts of a running broker, and their lifetime."""

import asyncio
from typing import Self

from broker.background import Background
from broker.dispatch import Dispatcher
from broker.recorder import Recorder
from broker.results.masking import Masker, configured_secrets
from broker.results.pages import Pages
from broker.settings import Settings
from broker.telemetry.spans import Telemetry
from broker.upstream.fleet import Fleet


class Broker:
    """Servers start when they are first needed, or all at once by `warm_up`."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.secrets = Masker(configured_secrets(settings.servers.values()))
        self.fleet = Fleet(settings, lambda text: self.secrets.text(text))
        self.dispatcher = Dispatcher(self.fleet)
        self.recorder = Recorder(settings)
        self.telemetry = Telemetry(settings.telemetry)
        self.pages = Pages()
        self.calls = Background()
        self.chores = Background()

    def warm_up(self) -> None:
        self.fleet.start(*self.fleet.reachable(self.settings.principal))
        self.chores.start(self.recorder.keep_tidy())

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.chores.stop()
        await self.calls.stop()
        await self.dispatcher.stop()
        await asyncio.gather(self.fleet.stop(), self.recorder.close(), self.telemetry.close())
