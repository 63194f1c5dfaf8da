"""Guards a FastMCP server: `FastMCP(name, middleware=[GateMiddleware(gate)])`."""

import uuid
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypedDict

from fastmcp import Context
from fastmcp.exceptions import DisabledError, FastMCPError, NotFoundError
from fastmcp.server.dependencies import get_access_token
from fastmcp.server.middleware import CallNext, Middleware, MiddlewareContext
from fastmcp.server.providers.addressing import parse_hashed_backend_name
from fastmcp.tools import Tool, ToolResult
from fastmcp.utilities.versions import VersionSpec
from mcp import MCPError
from mcp_types import INTERNAL_ERROR, CallToolRequestParams, ListToolsRequest
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from ._decision import Decision
from ._fastmcp_replies import as_json, reply_of, result_of
from ._gate import Gate
from ._native import Error

__all__ = ["GateMiddleware"]


class _Caller(TypedDict):
    grant: str
    session: str | None
    claims: Mapping[str, Any] | None


class GateMiddleware(Middleware):
    """Has a gate judge every call, filter every list of tools and review every reply.

    `grant` names the caller. By default that is the access token's subject, else its client id,
    and `local` if there is no token.
    """

    def __init__(self, gate: Gate, *, grant: Callable[[Context], str] | None = None) -> None:
        self._gate, self._grant = gate, grant
        self._stdio_session = uuid.uuid4().hex

    async def on_list_tools(
        self,
        context: MiddlewareContext[ListToolsRequest],
        call_next: CallNext[ListToolsRequest, Sequence[Tool]],
    ) -> Sequence[Tool]:
        listed = [(tool, as_json(tool.to_mcp_tool())) for tool in await call_next(context)]
        caller = self._caller(_inner(context))
        shown = await self._gate.filter_async((entry for _, entry in listed), **caller)
        kept = set(map(id, shown))
        return [tool for tool, entry in listed if id(entry) in kept]

    async def on_call_tool(
        self,
        context: MiddlewareContext[CallToolRequestParams],
        call_next: CallNext[CallToolRequestParams, ToolResult],
    ) -> ToolResult:
        decision = await self._judge(context.message, _inner(context))
        if not decision.allowed:
            return result_of({"result": decision.refusal})
        if decision.rewritten:
            message = context.message.model_copy(update={"arguments": decision.arguments})
            context = context.copy(message=message)
        if not decision.reviews:
            return await call_next(context)
        try:
            result = await call_next(context)
        except Exception as error:
            reply = _reply_for(error)
            if (reviewed := await decision.review_async(reply)) is reply:
                raise
            replaced = None
        else:
            reply = reply_of(result)
            if (reviewed := await decision.review_async(reply)) is reply:
                return result
            replaced = result
        # Outside the handler, so that a new error is not chained to the one that it replaces.
        return result_of(reviewed, like=replaced)

    async def _judge(self, call: CallToolRequestParams, context: Context) -> Decision:
        caller, request = self._caller(context), context.request_context
        if request is not None and request.request is not None:
            # The SDK reads past repeated keys and the like, which a gateway refuses.
            refusal = self._gate._native.vet(await request.request.body(), caller["grant"])
            if refusal is not None:
                return Decision(refusal)
        tool = await self._tool(call, context)
        return await self._gate.judge_async(
            call.name if tool is None else tool.name,
            call.arguments,
            meta=request.meta if request else None,
            definition=None if tool is None else as_json(tool.to_mcp_tool()),
            **caller,
        )

    async def _tool(self, call: CallToolRequestParams, context: Context) -> Tool | None:
        """The tool, if a policy reads definitions or the name may be another tool's alias."""
        alias = parse_hashed_backend_name(call.name)
        if alias is None and not self._gate._native.wants_definitions():
            return None
        # FastMCP writes this `_meta` itself.
        meta: Mapping[str, Any] = call.meta or {}
        wanted = meta.get("fastmcp", {}).get("version")
        version = VersionSpec(**wanted) if isinstance(wanted, dict) else None
        version = VersionSpec(eq=wanted) if isinstance(wanted, str) else version
        tool = await context.fastmcp.get_tool(call.name, version)
        if tool is None and alias is not None:
            return await context.fastmcp.get_tool_by_hash(*alias, version)
        return tool

    def _caller(self, context: Context) -> _Caller:
        token = get_access_token()
        if self._grant is not None:
            grant = self._grant(context)
        elif token is not None:
            grant = str(token.subject or token.claims.get("sub") or token.client_id)
        else:
            grant = "local"
        claims = token.claims if token else None
        return {"grant": grant, "session": self._session(context), "claims": claims}

    def _session(self, context: Context) -> str | None:
        # Without a session FastMCP makes up an id for each request, which would reset every limit.
        request = context.request_context
        if context.transport == "stdio":
            return self._stdio_session
        if request is None or request.protocol_version in MODERN_PROTOCOL_VERSIONS:
            return None
        if context.transport == "sse":
            return context.session_id
        # Not from the header: a server without sessions lets a client put anything there.
        return request.session._connection.session_id


def _inner(context: MiddlewareContext[Any]) -> Context:
    if context.fastmcp_context is None:
        raise Error("FastMCP did not say who is calling")
    return context.fastmcp_context


def _reply_for(error: Exception) -> dict[str, Any]:
    """What FastMCP may tell the client of an error."""
    if isinstance(error, FastMCPError | NotFoundError | DisabledError):
        return {"result": {"content": [{"type": "text", "text": str(error)}], "isError": True}}
    if isinstance(error, MCPError):
        return {"error": as_json(error.error)}
    return {"error": {"code": INTERNAL_ERROR, "message": str(error)}}
