"""Reading a server's resources and prompts. Whatever goes wrong here costs it no tool."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from mcp.shared.exceptions import MCPError
from mcp_types import Prompt, Resource, ResourceTemplate
from pydantic import BaseModel, ValidationError

from broker.upstream.channel import Unreachable
from broker.upstream.connection import Connection
from catalog.features import Extras
from catalog.values import Object, map_strings

LIST_LIMIT = 10.0


async def read_extras(connection: Connection, mask: Callable[[str], str]) -> Extras:
    async def listed(capability: str, method: str, key: str, model: type[BaseModel]) -> list[Object]:
        items = []
        if capability in connection.capabilities:
            with suppress(MCPError, Unreachable, TimeoutError):
                items = await asyncio.wait_for(connection.every_page(method, key), LIST_LIMIT)
        return [map_strings(item, mask) for item in items if _fits(item, model)]

    return Extras(
        *await asyncio.gather(
            listed("resources", "resources/list", "resources", Resource),
            listed("resources", "resources/templates/list", "resourceTemplates", ResourceTemplate),
            listed("prompts", "prompts/list", "prompts", Prompt),
        )
    )


def _fits(item: Any, model: type[BaseModel]) -> bool:
    try:
        model.model_validate(item, by_name=False)
    except ValidationError:
        return False
    return True
