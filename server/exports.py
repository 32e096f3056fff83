"""Reading a contract export."""

import json
from pathlib import Path

from pydantic import ValidationError

from broker.exports import Export
from broker.inert import inert
from catalog.listing import sift
from catalog.pins import Pinned
from server.documents import ConfigError, read_document, read_text


def read_export(path: Path) -> dict[str, Pinned]:
    try:
        export = Export.model_validate(json.loads(read_text(path)))
    except (ValueError, RecursionError, ValidationError):
        # This reader knows the lines, but is too slow for a sound export of thousands of tools.
        document = read_document(path)
        export = document.validate(Export, document.data)
    for server, pinned in export.servers.items():
        for tool, problem in sift(pinned.tools.values(), {})[1].items():
            raise ConfigError(inert(read_document(path).fault(["servers", server, "tools", tool], problem)))
    return export.servers
