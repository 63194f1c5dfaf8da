//! A record as a terminal table, JSON and Markdown. A server's text stays text in each.

mod markdown;
mod table;

use std::fmt::Write;

use serde::Serialize;
use serde_json::Value;

pub use self::table::columns;
use crate::words::is_invisible;
use crate::{Category, Record};

impl Record {
    /// For a terminal. `detailed` adds each tool's description, evidence, parameters and rules.
    pub fn to_table(&self, detailed: bool) -> String {
        table::render(self, detailed)
    }

    /// As a page of Markdown.
    pub fn to_markdown(&self) -> String {
        markdown::render(self)
    }

    /// As JSON, with the recommended policy under `policy`. Print it with [`to_json`].
    pub fn to_value(&self) -> Value {
        #[derive(Serialize)]
        struct Page<'a> {
            version: u32,
            #[serde(flatten)]
            record: &'a Record,
            policy: Value,
        }
        serde_json::json!(Page { version: 1, record: self, policy: self.policy().to_value() })
    }

    /// The heading's lines, as labels and text.
    fn facts(&self) -> Vec<(&'static str, String)> {
        let (claimed, verified) = (&self.identity.claimed, &self.identity.verified);
        let protocol = claimed.protocol_version.as_ref().map(|version| format!("(MCP {version})"));
        let claims = [claimed.name.clone(), claimed.version.clone(), protocol];
        let proofs = [
            verified.tls_name.as_ref().map(|host| format!("TLS certificate for {host}")),
            verified
                .package
                .as_ref()
                .map(|it| format!("{} package {} {}", it.ecosystem, it.name, it.version)),
        ];
        let joined = |parts: &[Option<String>]| {
            let parts: Vec<_> = parts.iter().flatten().map(String::as_str).collect();
            if parts.is_empty() { "nothing".to_owned() } else { parts.join(" ") }
        };
        let mut facts = vec![
            ("Address", self.identity.address.clone()),
            ("Claims", joined(&claims)),
            ("Verified", joined(&proofs)),
            ("Auth", self.auth.label().to_owned()),
        ];
        let Some((grade, fingerprint)) = self.grade.zip(self.fingerprint.clone()) else {
            facts.push(("Tools", "not listed without credentials".to_owned()));
            return facts;
        };
        let counts = Category::ALL.into_iter().filter_map(|category| {
            let count = self.tools.iter().filter(|tool| tool.category == category).count();
            (count > 0).then(|| format!("{count} {category}"))
        });
        let counts = counts.collect::<Vec<_>>().join(", ");
        facts.push(("Tools", if counts.is_empty() { "none".to_owned() } else { counts }));
        facts.push(("Grade", format!("{} ({} of 100 risk points)", grade.letter, grade.score)));
        facts.push(("Fingerprint", fingerprint));
        let warnings =
            self.signals.iter().map(|it| format!("{}: {}", it.kind.label(), it.evidence));
        facts.extend(warnings.map(|warning| ("Instructions", warning)));
        facts
    }
}

/// Indented JSON that is safe to print: control and invisible characters are escapes.
pub fn to_json(value: &impl Serialize) -> String {
    visible_json(&serde_json::to_string_pretty(value).unwrap_or_default()) + "\n"
}

/// Outside its strings JSON is plain ASCII, so this changes no value.
pub(crate) fn visible_json(json: &str) -> String {
    let mut out = String::with_capacity(json.len());
    for character in json.chars() {
        if is_invisible(character) {
            let mut units = [0; 2];
            character
                .encode_utf16(&mut units)
                .iter()
                .for_each(|unit| _ = write!(out, "\\u{unit:04x}"));
        } else {
            out.push(character);
        }
    }
    out
}
