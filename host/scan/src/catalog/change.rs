//! What differs between two looks at a server.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};
use witgate_json::Value;

use crate::words::excerpt;
use crate::{Annotations, Observation, Record, Tool};

/// One difference.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Change {
    /// The tool that it concerns. `None` for the server as a whole.
    pub tool: Option<String>,
    /// `tool` when one came or went, else the field that changed, such as `description`.
    pub field: String,
    /// What it was. For a whole tool, its category.
    pub before: Option<String>,
    /// What it is now.
    pub after: Option<String>,
}

/// The text is a server's, and not yet safe for a terminal.
impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { tool, field, before, after } = self;
        let tool = tool.as_ref().map_or_else(String::new, |tool| format!("{tool}: "));
        match (before, after) {
            (None, Some(category)) if field == "tool" => write!(f, "+ {tool}new, {category}"),
            (Some(category), None) if field == "tool" => write!(f, "- {tool}gone, {category}"),
            _ => {
                // Long values are shown from just before they part.
                let [before, after] =
                    [before, after].map(|side| side.as_deref().unwrap_or("(none)"));
                let shared = before.chars().zip(after.chars()).take_while(|(a, b)| a == b).count();
                let skipped = if shared > 80 { shared - 40 } else { 0 };
                let [before, after] = [before, after].map(|side| {
                    let lead = if skipped > 0 { "…" } else { "" };
                    lead.to_owned() + &excerpt(&side.chars().skip(skipped).collect::<String>(), 240)
                });
                write!(f, "~ {tool}{field}: {before} -> {after}")
            }
        }
    }
}

pub(super) fn between(old: &Observation, new: &Observation) -> Vec<Change> {
    let mut changes = Vec::new();
    compare(&mut changes, None, &facts(old), &facts(new));
    let (old, new) = (definitions(old), definitions(new));
    for name in old.keys().chain(new.keys()).collect::<BTreeSet<_>>() {
        let (before, after) = (old.get(name), new.get(name));
        match before.zip(after) {
            _ if before == after => {}
            Some((before, after)) => {
                compare(&mut changes, Some(name), &fields(before), &fields(after))
            }
            None => {
                let category =
                    |json: &&str| Tool::from_json(json, Annotations::Heeded).category.to_string();
                let (before, after) = (before.map(category), after.map(category));
                changes.push(Change {
                    tool: Some(name.clone()),
                    field: "tool".to_owned(),
                    before,
                    after,
                });
            }
        }
    }
    changes
}

type Fields = BTreeMap<String, String>;

fn compare(changes: &mut Vec<Change>, tool: Option<&String>, old: &Fields, new: &Fields) {
    for field in old.keys().chain(new.keys()).collect::<BTreeSet<_>>() {
        let (before, after) = (old.get(field).cloned(), new.get(field).cloned());
        if before != after {
            changes.push(Change { tool: tool.cloned(), field: field.clone(), before, after });
        }
    }
}

fn facts(seen: &Observation) -> Fields {
    let (claimed, verified) = (seen.identity.claimed.clone(), seen.identity.verified.clone());
    let facts = [
        ("claimed name", claimed.name),
        ("claimed version", claimed.version),
        ("protocol version", claimed.protocol_version),
        ("instructions", claimed.instructions),
        ("TLS name", verified.tls_name),
        ("package", verified.package.map(|it| format!("{} {}", it.name, it.version))),
        ("auth", Some(seen.auth.label().to_owned())),
        (
            "grade",
            Record::new(seen, Annotations::Heeded).grade.map(|grade| grade.letter.to_string()),
        ),
    ];
    facts.into_iter().filter_map(|(field, fact)| Some((field.to_owned(), fact?))).collect()
}

/// By name. A second tool of one name must not hide behind the first, so it gets a number.
fn definitions(seen: &Observation) -> BTreeMap<String, &str> {
    let mut by_name = BTreeMap::new();
    for (position, json) in (1..).zip(seen.tools.iter().flat_map(|list| list.definitions())) {
        let name = Value::trusted(json).get("name").and_then(Value::as_str).unwrap_or_default();
        let repeated = by_name.contains_key(&*name);
        let name = if repeated { format!("{name} (tool {position})") } else { name.into_owned() };
        by_name.insert(name, json.as_str());
    }
    by_name
}

fn fields(json: &str) -> Fields {
    let members = Value::trusted(json).members();
    let mut fields: Fields =
        members.map(|(key, value)| (key.into_owned(), value.text().to_owned())).collect();
    let tool = Tool::from_json(json, Annotations::Heeded);
    let kinds: BTreeSet<_> = tool.signals.iter().map(|signal| signal.kind.label()).collect();
    fields.insert("rated category".to_owned(), tool.category.to_string());
    if !kinds.is_empty() {
        fields.insert("risk signals".to_owned(), Vec::from_iter(kinds).join(", "));
    }
    fields
}
