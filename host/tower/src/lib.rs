//! A tower layer that judges MCP tool calls.
