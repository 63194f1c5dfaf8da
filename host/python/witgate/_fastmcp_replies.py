"""FastMCP's results as replies on the wire, and back."""

from collections.abc import Mapping
from typing import Any

from fastmcp.tools.base import InputRequiredToolResult, RawStructuredToolResult, ToolResult
from mcp import MCPError
from mcp_types import CallToolResult, ErrorData, InputRequiredResult
from pydantic import BaseModel


def as_json(model: BaseModel) -> dict[str, Any]:
    return model.model_dump(mode="json", by_alias=True, exclude_none=True)


def reply_of(result: object) -> dict[str, Any]:
    if isinstance(result, InputRequiredToolResult):
        result = result.input_required
    elif isinstance(result, ToolResult):
        result = result.to_mcp_result()
        if not isinstance(result, CallToolResult):
            content, structured = result if isinstance(result, tuple) else (result, None)
            result = CallToolResult(content=content, structured_content=structured)
    # An extension can answer with a model of its own, such as a task.
    return {"result": as_json(result) if isinstance(result, BaseModel) else result}


def result_of(reply: Mapping[str, Any], like: object = None) -> ToolResult:
    """Raises the reply if it is an error. `like` is the result that it replaces."""
    if "error" in reply:
        error = ErrorData.model_validate(reply["error"])
        raise MCPError(error.code, error.message, error.data)
    if reply["result"].get("resultType") == "input_required":
        return InputRequiredToolResult(InputRequiredResult.model_validate(reply["result"]))
    result = CallToolResult.model_validate(reply["result"])
    structured = result.structured_content
    # FastMCP wraps these for clients that take only objects.
    if structured is not None and (
        isinstance(like, RawStructuredToolResult) or not isinstance(structured, dict)
    ):
        return RawStructuredToolResult(result.content, structured, result.meta, result.is_error)
    return ToolResult.from_mcp_result(result)
