//! A server's tools: the list as it was given, and each tool as rated.

use serde::Serialize;
use serde_json::Value;
use sha2::{Digest, Sha256};
use witgate_json::{Kind, Parser};

use crate::classify::classify;
use crate::parameters::parameters;
use crate::signals::signals;
use crate::{Category, Parameter, Severity, Signal};

const JSON: Parser = Parser::new().tolerant();

/// Why text is not a tool list.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ListError {
    /// It is not JSON.
    #[error(transparent)]
    Syntax(#[from] witgate_json::Error),
    /// It is JSON with no array of tools.
    #[error("expected a `tools/list` result: an object with a `tools` array, or that array")]
    NoTools,
    /// One of its tools is malformed.
    #[error("tool {position} of the list {fault}")]
    Tool {
        /// Counted from 1.
        position: usize,
        /// What is wrong with it.
        fault: String,
    },
}

/// The tools of one server, as it listed them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ToolList {
    /// Canonical JSON, so that equal definitions have equal text.
    definitions: Vec<String>,
    /// Whether a saved list ends with a cursor.
    unfinished: bool,
}

impl ToolList {
    /// Reads a `tools/list` result, the JSON-RPC reply around one, or a bare array of tools.
    pub fn parse(json: &str) -> Result<Self, ListError> {
        Self::from_value(JSON.parse(json)?)
    }

    /// As [`ToolList::parse`], for text that was parsed already.
    pub fn from_value(root: witgate_json::Value<'_>) -> Result<Self, ListError> {
        let (mut tools, mut unfinished) = (root, false);
        for (key, value) in root.members() {
            match &*key {
                "result" if value.kind() == Kind::Object => return Self::from_value(value),
                "tools" => tools = value,
                "nextCursor" => unfinished = value.kind() == Kind::String,
                _ => {}
            }
        }
        if tools.kind() != Kind::Array {
            return Err(ListError::NoTools);
        }
        let definitions = (1..).zip(tools.elements()).map(|(at, tool)| definition(at, tool));
        Ok(Self { definitions: definitions.collect::<Result<_, _>>()?, unfinished })
    }

    /// Takes the JSON of each tool.
    pub fn from_definitions(tools: &[impl AsRef<str>]) -> Result<Self, ListError> {
        let definitions =
            (1..).zip(tools).map(|(position, tool)| match JSON.parse(tool.as_ref()) {
                Ok(tool) => definition(position, tool),
                Err(error) => {
                    Err(ListError::Tool { position, fault: format!("is unclear: {error}") })
                }
            });
        Ok(Self { definitions: definitions.collect::<Result<_, _>>()?, unfinished: false })
    }

    /// Takes back the lines of [`ToolList::definitions`].
    pub(crate) fn from_lines(lines: &str) -> Self {
        Self { definitions: lines.lines().map(str::to_owned).collect(), unfinished: false }
    }

    /// The JSON of each tool, on one line, with its keys sorted.
    pub fn definitions(&self) -> &[String] {
        &self.definitions
    }

    /// Whether this is one page of several, so that the server has more tools.
    pub fn is_unfinished(&self) -> bool {
        self.unfinished
    }

    /// `sha256:` and a digest that changes with any definition, and not with their order.
    pub fn fingerprint(&self) -> String {
        let mut sorted: Vec<_> = self.definitions.iter().collect();
        sorted.sort_unstable();
        let mut digest = Sha256::new();
        for definition in sorted {
            digest.update(definition);
            digest.update("\n");
        }
        let hex: String = digest.finalize().iter().map(|byte| format!("{byte:02x}")).collect();
        format!("sha256:{hex}")
    }

    /// Rates each tool, in the list's order.
    pub fn rate(&self, annotations: Annotations) -> Vec<Tool> {
        self.definitions.iter().map(|json| Tool::from_json(json, annotations)).collect()
    }
}

fn definition(position: usize, tool: witgate_json::Value<'_>) -> Result<String, ListError> {
    let fault = |fault: &str| Err(ListError::Tool { position, fault: fault.to_owned() });
    let mut named = false;
    for (key, value) in tool.members() {
        match (&*key, value.kind()) {
            ("name", Kind::String) => named = true,
            ("description", Kind::String | Kind::Null) => {}
            ("inputSchema", Kind::Object | Kind::Null) => {}
            ("description", _) => return fault("has a `description` that is not text"),
            ("inputSchema", _) => return fault("has an `inputSchema` that is not an object"),
            _ => {}
        }
    }
    if !named {
        return fault("has no `name`");
    }
    let json = witgate_json::canonical(tool);
    // Rating reads it with serde_json, which has limits on depth and on numbers.
    match Parser::new().depth(120).parse(&json) {
        Ok(_) => Ok(json),
        Err(error) => fault(&format!("cannot be read: {error}")),
    }
}

/// Whether a server's own hints, such as `destructiveHint`, count as evidence.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Annotations {
    /// They may raise a rating, and never lower one.
    #[default]
    Heeded,
    /// For servers that mark everything destructive.
    Ignored,
}

/// A tool, as rated.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Tool {
    /// The name by which it is called.
    pub name: String,
    /// What the server says of it.
    pub description: String,
    /// The most severe category that fits.
    pub category: Category,
    /// The category's severity.
    pub severity: Severity,
    /// From 0 to 1: how well the evidence agrees. It ranks ratings, and is no probability.
    pub confidence: f64,
    /// Why it has its category, in words, with what decided first.
    pub evidence: Vec<String>,
    /// What a call may pass.
    pub parameters: Vec<Parameter>,
    /// How it could be misused.
    pub signals: Vec<Signal>,
    /// Whether it owes its category to the server's annotations.
    #[serde(skip)]
    pub(crate) raised: bool,
}

impl Tool {
    /// Rates one definition. The same definition always gets the same rating.
    pub fn rate(definition: &Value, annotations: Annotations) -> Self {
        let text = |key| definition.get(key).and_then(Value::as_str).unwrap_or_default();
        let (name, description) = (text("name"), text("description"));
        let schema = definition.get("inputSchema").or_else(|| definition.get("input_schema"));
        let parameters = parameters(schema.unwrap_or(&Value::Null));
        let hints = definition.get("annotations").filter(|_| annotations == Annotations::Heeded);
        let rating = classify(name, description, &parameters.list, hints);
        Self {
            signals: signals(definition, name, description, rating.category, &parameters),
            name: name.to_owned(),
            description: description.to_owned(),
            category: rating.category,
            severity: rating.category.severity(),
            confidence: rating.confidence,
            evidence: rating.evidence,
            parameters: parameters.list,
            raised: rating.raised,
        }
    }

    pub(crate) fn from_json(json: &str, annotations: Annotations) -> Self {
        Self::rate(&serde_json::from_str(json).unwrap_or_default(), annotations)
    }

    /// Whether its definition holds hidden instructions or invisible characters.
    pub fn is_poisoned(&self) -> bool {
        self.signals.iter().any(|signal| signal.kind.is_poison())
    }
}
