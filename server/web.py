"""An HTTP server that runs inside a broker."""

from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn


class WebServer(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """They are the broker's. On uvicorn's own way out, the SDK's streams end at once, still owing answers."""
        yield
