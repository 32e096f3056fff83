"""Waiting for search to be ready, in view of the user."""

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from broker.core import Broker
from server.cli.output import err


async def wait_for_search(broker: Broker) -> None:
    columns = (TextColumn("{task.description}"), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn())
    with Progress(*columns, console=err, transient=True, disable=not err.is_terminal) as bar:
        task = bar.add_task("", visible=False)

        def show(done: int, total: int) -> None:
            doing = "Reading tools" if done else "Getting the search model"
            bar.update(task, description=doing, completed=done, total=total, visible=done < total)

        await broker.finder.ready(broker.settings.principal, show)
