//! Risk signals: what in a tool's definition an attacker could use.

mod carried;
mod kind;
mod poison;

use serde::ser::{Serialize, SerializeStruct, Serializer};
use serde_json::Value;

pub use self::kind::SignalKind;
use crate::Category;
use crate::parameters::{Parameter, Parameters};
use crate::words::words;

/// More parameters than this, at any depth, are "many".
const MANY: usize = 10;

/// One way in which a tool could be misused.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Signal {
    /// What it is.
    pub kind: SignalKind,
    /// The [`Parameter::path`] that it concerns. `None` for the tool as a whole.
    pub path: Option<String>,
    /// How it shows, in words.
    pub evidence: String,
    /// Whether the parameter is an array.
    list: bool,
    /// Whether a call may be without the parameter.
    optional: bool,
}

impl Signal {
    fn new(kind: SignalKind, parameter: Option<&Parameter>, evidence: String) -> Self {
        let list = parameter.is_some_and(is_list);
        let optional = parameter.is_some_and(|it| !it.required || it.depth > 0);
        Self {
            kind,
            path: parameter.map(|parameter| parameter.path.clone()),
            evidence,
            list,
            optional,
        }
    }

    /// The entry under a policy's `tools` that closes it. Hosts and folders in it are examples.
    pub fn rule(&self) -> Value {
        self.kind.rule(self.path.as_deref(), self.list, self.optional)
    }
}

impl Serialize for Signal {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut signal = serializer.serialize_struct("Signal", 6)?;
        signal.serialize_field("kind", &self.kind)?;
        signal.serialize_field("path", &self.path)?;
        signal.serialize_field("evidence", &self.evidence)?;
        signal.serialize_field("attack", self.kind.attack())?;
        signal.serialize_field("remedy", self.kind.remedy())?;
        signal.serialize_field("rule", &self.rule())?;
        signal.end()
    }
}

pub(crate) fn signals(
    definition: &Value,
    name: &str,
    description: &str,
    category: Category,
    parameters: &Parameters,
) -> Vec<Signal> {
    let Parameters { list, partial } = parameters;
    let mut poisons = Vec::new();
    poison::search(definition, &mut poisons);
    let poisons = poisons.into_iter().take(MANY).map(|(kind, evidence, text)| {
        let holds =
            |it: &&Parameter| it.description == text || it.choices.iter().any(|it| it == text);
        Signal::new(kind, list.iter().find(holds), evidence)
    });
    let mut signals: Vec<_> = poisons.collect();
    for parameter in list {
        if let Some((kind, source)) = carried::carried(parameter) {
            signals.push(Signal::new(kind, Some(parameter), format!("by its {source}")));
        }
    }
    if *partial || list.len() > MANY {
        let unread = if *partial { " and more, which were not examined" } else { "" };
        let evidence = format!("it takes {} parameters{unread}", list.len());
        signals.push(Signal::new(SignalKind::ManyParameters, None, evidence));
    }

    let name = words(name);
    let opening = description.trim_start().split(['.', '\n']).next().unwrap_or_default();
    let opening = if category == Category::Read { Vec::new() } else { words(opening) };
    let first = |words: &[String], wanted: &[&str]| {
        words.iter().take(8).find(|word| wanted.contains(&word.as_str())).cloned()
    };
    let bulk = first(&name, &["bulk", "batch", "mass"]).or_else(|| {
        let changed = first(&name, &["all", "many", "multiple"]).filter(|_| category.mutates());
        changed.or_else(|| {
            first(opening.get(..3).unwrap_or(&opening), &["bulk", "batch", "multiple", "all"])
        })
    });
    if let Some(word) = bulk {
        let items = list.iter().find(|parameter| parameter.depth == 0 && is_list(parameter));
        signals.push(Signal::new(SignalKind::Bulk, items, format!("it speaks of `{word}`")));
    }
    const POWERS: &[&str] = &[
        "admin",
        "administrator",
        "administrative",
        "sudo",
        "superuser",
        "impersonate",
        "privileged",
    ];
    const RIGHTS: &[&str] = &[
        "role",
        "roles",
        "permission",
        "permissions",
        "privileges",
        "grant",
        "acl",
        "iam",
        "rbac",
        "ownership",
        "ban",
    ];
    let admin = first(&name, POWERS).or_else(|| first(&opening, POWERS));
    if let Some(word) = admin.or_else(|| first(&name, RIGHTS).filter(|_| category.mutates())) {
        signals.push(Signal::new(SignalKind::Admin, None, format!("it speaks of `{word}`")));
    }
    signals
}

/// Poison in what a server tells the model about itself.
pub(crate) fn in_instructions(instructions: &str) -> Vec<Signal> {
    let mut found = Vec::new();
    poison::search_text(instructions, &mut found);
    found.into_iter().map(|(kind, evidence, _)| Signal::new(kind, None, evidence)).collect()
}

fn is_list(parameter: &Parameter) -> bool {
    let mut kinds = parameter.kind.split('|').filter(|&kind| kind != "null");
    kinds.all(|kind| kind == "array" || kind.ends_with("[]")) && parameter.kind != "null"
}
