//! Reads an agent's event as a call.

use std::borrow::Cow;
use std::io::Read;

use anyhow::{Context, bail, ensure};
use witgate_gateway::Limits;
use witgate_json::{Kind, Lookup, Parser, Value, printable};
use witgate_runtime::{Call, Caller};

/// The server of an agent's own tools, such as `Bash`.
const BUILT_IN: &str = "builtin";

/// The event's name, which fixes the shape of the answer.
#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    PreToolUse,
    /// Gemini CLI's.
    BeforeTool,
}

pub struct Event {
    pub call: Call,
    pub dialect: Dialect,
    /// Whether `ask` stops the call until a person agrees.
    pub can_ask: bool,
}

impl Event {
    pub fn read(
        input: impl Read,
        limits: &Limits,
        grant: &str,
        servers: &[String],
    ) -> anyhow::Result<Self> {
        let (mut bytes, most) = (Vec::new(), limits.message_bytes);
        input.take(most as u64 + 1).read_to_end(&mut bytes).context("standard input")?;
        ensure!(bytes.len() <= most, "the event is over {most} bytes (`message_bytes`)");
        let event = str::from_utf8(&bytes).context("the event is not UTF-8")?;
        let event = event.strip_prefix('\u{feff}').unwrap_or(event);
        let event = Parser::new().depth(limits.message_depth).parse(event);
        let event = event.context("the event on standard input cannot be read")?;
        ensure!(event.kind() == Kind::Object, "the event is not a JSON object");

        let dialect = match text(event, "hook_event_name")?.as_deref() {
            None | Some("PreToolUse") => Dialect::PreToolUse,
            Some("BeforeTool") => Dialect::BeforeTool,
            Some(other) => bail!("this hook is for PreToolUse, not {:.64}", printable(other)),
        };
        // Codex and Cursor, which send these, run a call that is answered `ask`.
        let runs_on_ask = ["turn_id", "cursor_version"].iter().any(|key| event.get(key).is_some());

        let (server, tool) = names(event, servers)?;
        let caller = Caller::new(server, grant);
        let caller = text(event, "session_id")?.into_iter().fold(caller, Caller::with_session);
        let input = member(event, "tool_input")?.context("the event has no `tool_input`")?;
        let call = Call::new(caller, tool, input.text()).context("`tool_input`")?;
        Ok(Self { call, dialect, can_ask: dialect == Dialect::PreToolUse && !runs_on_ask })
    }
}

/// The server and the tool.
fn names(event: Value<'_>, servers: &[String]) -> anyhow::Result<(String, String)> {
    let name = text(event, "tool_name")?.context("the event has no `tool_name`")?;
    let (server, tool) = if let Some(context) = member(event, "mcp_context")? {
        let names = text(context, "server_name")?.zip(text(context, "tool_name")?);
        let (server, tool) = names.context("`mcp_context` names no server and tool")?;
        (server.into(), tool.into())
    } else if let Some(joined) = name.strip_prefix("mcp__") {
        let said = member(event, "mcp_server")?.map(|it| text(it, "name")).transpose()?.flatten();
        let (server, tool) = split(joined, said.as_deref(), servers).unwrap_or_default();
        (String::from(server), String::from(tool))
    } else {
        (BUILT_IN.into(), name.to_string())
    };
    ensure!(
        !server.is_empty() && !tool.is_empty() && printable(&server) == server,
        "`{:.128}` is neither a tool's name nor mcp__SERVER__TOOL",
        printable(&name)
    );
    Ok((server, tool))
}

/// Either name may hold `__`. The agent's word on the server comes first, then the operator's.
fn split<'a>(joined: &'a str, said: Option<&str>, known: &[String]) -> Option<(&'a str, &'a str)> {
    let after = |server: &str| {
        let plain = |it: char| if it.is_ascii_alphanumeric() || it == '-' { it } else { '_' };
        let spellings = [server.into(), String::from_iter(server.chars().map(plain))];
        spellings.iter().find_map(|server| {
            Some((joined.get(..server.len())?, joined.strip_prefix(server)?.strip_prefix("__")?))
        })
    };
    let longest = || known.iter().filter_map(|it| after(it)).max_by_key(|(server, _)| server.len());
    said.and_then(after).or_else(longest).or_else(|| joined.split_once("__"))
}

fn member<'a>(object: Value<'a>, key: &str) -> anyhow::Result<Option<Value<'a>>> {
    match object.lookup(key) {
        Lookup::Found(value) => Ok(Some(value).filter(|value| value.kind() != Kind::Null)),
        Lookup::Absent => Ok(None),
        _ => bail!("the event spells `{key}` in another case"),
    }
}

fn text<'a>(object: Value<'a>, key: &str) -> anyhow::Result<Option<Cow<'a, str>>> {
    let text =
        |value: Value<'a>| value.as_str().with_context(|| format!("`{key}` is not a string"));
    member(object, key)?.map(text).transpose()
}
