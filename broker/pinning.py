"""Holding each server to its pins: the team's export where the config names one, else the ledger's."""

from collections.abc import Collection
from typing import TYPE_CHECKING

from broker.exports import write_export
from broker.recorder import Recorder
from catalog.listing import Listing
from catalog.pins import Difference, Pinned, accepting, compare

if TYPE_CHECKING:
    from broker.upstream.supervisor import Upstream

_NOTHING = Pinned()


class Pinning:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder

    async def pinned(self, upstream: "Upstream", live: Listing) -> Pinned:
        if (team := self._recorder.settings.team_pins) is not None:
            return team.get(upstream.name, _NOTHING)
        return await self._recorder.run(lambda ledger: ledger.pins.first_sight(upstream.key, Pinned.of(live)))

    async def keep(self, listing: Listing) -> None:
        await self._recorder.run(lambda ledger: ledger.pins.keep_definitions(listing.tools.values()))

    async def differences(self, upstream: "Upstream") -> list[Difference]:
        """Empty, too, for a server that has not been reached."""
        live = upstream.live
        return list(compare(await self.pinned(upstream, live), Pinned.of(live))) if live else []

    async def accept(self, upstream: "Upstream", live: Listing, tools: Collection[str]) -> None:
        """`live` is the listing that the person was shown, whatever the server has said since."""
        settings = self._recorder.settings
        if settings.team_pins is None or settings.contracts.pins is None:
            await self._recorder.run(lambda ledger: ledger.pins.accept(upstream.key, Pinned.of(live), tools))
        else:
            team = settings.team_pins
            accepted = {upstream.name: accepting(team.get(upstream.name, _NOTHING), Pinned.of(live), tools)}
            write_export(settings.contracts.pins, team | accepted)
            team |= accepted
        await upstream.review()
