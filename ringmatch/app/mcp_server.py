"""The chat's tools as an MCP server. The client's own model is the planner."""

from functools import cache, partial
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

import anyio
from mcp import types
from mcp.server import Server
from mcp.server.stdio import stdio_server

from ringmatch.app.options import Options
from ringmatch.data.records import checked
from ringmatch.data.settings import Settings
from ringmatch.errors import InputError
from ringmatch.geo.pixels import data_url
from ringmatch.report.replies import Reply, printable

if TYPE_CHECKING:
    from ringmatch.agent.chat.toolbox import Toolbox


def build_server(folders: list[Path], offered: list[str], settings: Options) -> Server[Any]:
    checked(Settings, settings)

    @cache
    def toolbox() -> Toolbox:
        """Made at the first call, since clients give a server only seconds to start."""
        from ringmatch.agent.chat.engine import Engine
        from ringmatch.agent.chat.toolbox import Toolbox
        from ringmatch.data.access import Access

        engine = Engine(**settings)
        return Toolbox(
            engine, Access(folders, next(iter(folders), None), engine.localizer.offered(*offered))
        )

    def call(name: str, arguments: Any) -> Reply:
        try:
            return toolbox().run(name, arguments or {})
        except InputError as error:
            return Reply(str(error), kind="error")

    in_turn = anyio.Lock()

    async def list_tools(*_: Any) -> types.ListToolsResult:
        async with in_turn:
            return types.ListToolsResult(tools=await anyio.to_thread.run_sync(_tools))

    async def call_tool(_: Any, request: types.CallToolRequestParams) -> types.CallToolResult:
        async with in_turn:
            reply = await anyio.to_thread.run_sync(partial(call, request.name, request.arguments))
        return types.CallToolResult(content=_content(reply), is_error=reply.kind == "error")

    places = ", ".join(map(str, folders)) or "no folder yet: the user must add --folder"
    return Server(
        "ringmatch",
        version=version("ringmatch"),
        instructions=(
            "Finds where a street photo was taken in an aerial image or map. Call locate first; "
            "the other tools build on its search. Quote positions and their status as given. "
            f"Files are read from {places}."
        ),
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )


@cache
def _tools() -> list[types.Tool]:
    """Importing them takes seconds, in which the server must go on answering."""
    from ringmatch.agent.chat.toolbox import declarations

    return [*map(_tool, declarations())]


def _tool(declared: dict[str, Any]) -> types.Tool:
    hints = types.ToolAnnotations(
        read_only_hint=declared["name"] != "export", destructive_hint=False
    )
    return types.Tool(
        name=declared["name"],
        description=declared["description"],
        input_schema=declared["parameters"],
        annotations=hints,
    )


def _content(reply: Reply) -> list[types.ContentBlock]:
    blocks: list[types.ContentBlock] = [types.TextContent(text=printable(reply.text))]
    for picture in reply.pictures:
        encoded = data_url(picture.image).partition(",")[2]
        blocks.append(types.TextContent(text=picture.caption))
        blocks.append(types.ImageContent(data=encoded, mime_type="image/jpeg"))
    return blocks


def run(folders: list[Path], offered: list[str], settings: Options) -> None:
    async def serve() -> None:
        server = build_server(folders, offered, settings)
        async with stdio_server() as (incoming, outgoing):
            await server.run(incoming, outgoing, server.create_initialization_options())

    anyio.run(serve)
