//! witgate's MCP gateway.
