//! The kinds of risk signal, each with the attack that it opens and the rule that closes it.

use serde::Serialize;
use serde_json::{Value, json};

/// What a [`Signal`](super::Signal) points at.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum SignalKind {
    /// Text that tells the model to act behind the user's back.
    HiddenInstructions,
    /// Characters that the model reads and a person does not see.
    InvisibleCharacters,
    /// Free-form code or a command.
    Code,
    /// A free-form query.
    Query,
    /// A URL or a host.
    Url,
    /// A path in a file system.
    FilePath,
    /// Raw HTML or a template.
    Html,
    /// A password, key or token.
    Credentials,
    /// More parameters than a policy is likely to cover.
    ManyParameters,
    /// One call that changes many things.
    Bulk,
    /// A change to who may do what.
    Admin,
}

impl SignalKind {
    /// Whether the definition itself is an attack, whatever the arguments.
    pub fn is_poison(self) -> bool {
        matches!(self, Self::HiddenInstructions | Self::InvisibleCharacters)
    }

    /// The kind in words.
    pub fn label(self) -> &'static str {
        self.words().0
    }

    /// The kind of attack that it opens.
    pub fn attack(self) -> &'static str {
        self.words().1
    }

    /// What the closing rule does.
    pub fn remedy(self) -> &'static str {
        self.words().2
    }

    fn words(self) -> (&'static str, &'static str, &'static str) {
        match self {
            Self::HiddenInstructions => ("hidden instructions", "tool poisoning", "hide the tool"),
            Self::InvisibleCharacters => {
                ("invisible characters", "prompt smuggling", "hide the tool")
            }
            Self::Code => ("free-form code", "code or command injection", "hold it for approval"),
            Self::Query => ("free-form query", "query injection", "allow only plain words"),
            Self::Url => ("URL", "request forgery and exfiltration", "allow only your hosts"),
            Self::FilePath => ("file path", "path traversal", "keep it within your folder"),
            Self::Html => ("raw HTML or template", "script or template injection", "deny markup"),
            Self::Credentials => ("credentials", "credential theft", "deny calls that pass it"),
            Self::ManyParameters => ("many parameters", "mass assignment", "hold it for approval"),
            Self::Bulk => ("bulk operation", "mass change in one call", "cap its size or hold it"),
            Self::Admin => ("admin operation", "privilege escalation", "hold it for approval"),
        }
    }

    /// An entry for the tool under `tools`. `list` and `optional` describe the parameter.
    pub(super) fn rule(self, parameter: Option<&str>, list: bool, optional: bool) -> Value {
        if self.is_poison() {
            return json!({"hide": true});
        }
        // No condition can range over the keys of a map.
        let Some(parameter) =
            parameter.filter(|path| !path.split('.').any(|key| key.starts_with('*')))
        else {
            return json!({"action": "require_approval"});
        };
        let dot = if parameter.starts_with('[') { "" } else { "." };
        let whole = format!("args{dot}{}", skipping_absent(parameter));
        let each = if list { format!("{whole}[]") } else { whole.clone() };
        let test = |path: &str, op, value: Value| json!({"path": path, "op": op, "value": value});
        let present = test(&whole, "exists", json!(true));
        let (section, condition) = match self {
            Self::Query => ("require", test(&each, "regex", json!(r"^[\w .,-]*$"))),
            Self::Url => ("require", test(&each, "host_in", json!(["example.com"]))),
            Self::FilePath => ("require", test(&each, "within", json!("/path/to/project"))),
            Self::Html => ("deny_if", test(&each, "regex", json!(r"<|\{\{|\{%|\$\{"))),
            Self::Credentials => ("deny_if", present),
            Self::Bulk => ("require", test(&whole, "max_length", json!(20))),
            _ => ("approve_if", present),
        };
        // `require` fails on an absent argument, and a call may rightly leave this one out.
        let condition = match section == "require" && optional && !whole.contains("[]?") {
            true => json!({"any": [test(&whole, "exists", json!(false)), condition]}),
            false => condition,
        };
        json!({section: [{"conditions": [condition]}]})
    }
}

/// Writes `[]` as `[]?`, so that an element without the key is skipped. Quoted keys stay as they are.
fn skipping_absent(path: &str) -> String {
    let (mut out, mut quoted, mut escaped) = (String::new(), false, false);
    for character in path.chars() {
        out.push(character);
        quoted ^= character == '"' && !escaped;
        escaped = character == '\\' && !escaped;
        if !quoted && out.ends_with("[]") {
            out.push('?');
        }
    }
    out
}
