//! Lists a schema's parameters, through nesting, unions and `$ref`.

use std::collections::{HashMap, VecDeque};
use std::rc::Rc;

use serde::Serialize;
use serde_json::Value;

use crate::words::words;

/// A few references can spell billions of paths, so the walk is bounded. It goes level by level,
/// and what it leaves out is the deepest.
const MOST_SCHEMAS: usize = 10_000;
/// Bytes copied and members looked at, since one large schema can be referred to many times.
const MOST_WORK: usize = 4 << 20;
const LONGEST_PATH: usize = 1024;

/// One thing that a call may pass.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Parameter {
    /// As in a policy, without `args.`: `steps[].url`. `*` stands for any key of a map.
    pub path: String,
    /// The JSON Schema type, such as `string`, `string[]`, `string|null` or `any`.
    #[serde(rename = "type")]
    pub kind: String,
    /// Whether the object that holds it must have it.
    pub required: bool,
    /// What the schema says of it.
    pub description: String,
    /// The only texts that it may be, if the schema lists them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub choices: Vec<String>,
    #[serde(skip)]
    pub(crate) words: Vec<String>,
    /// The schema's `format` or `contentMediaType`.
    #[serde(skip)]
    pub(crate) format: String,
    /// How many parameters it is inside of.
    #[serde(skip)]
    pub(crate) depth: usize,
    /// Whether some form of it takes text that the schema does not list.
    #[serde(skip)]
    free: bool,
    /// Whether it has parameters of its own.
    #[serde(skip)]
    structured: bool,
}

impl Parameter {
    pub(crate) fn mentions(&self, texts: &[&str]) -> bool {
        self.words.iter().any(|word| texts.contains(&word.as_str()))
    }

    pub(crate) fn starts_with(&self, texts: &[&str]) -> bool {
        self.words.first().is_some_and(|word| texts.contains(&word.as_str()))
    }

    pub(crate) fn ends_with(&self, texts: &[&str]) -> bool {
        self.words.last().is_some_and(|word| texts.contains(&word.as_str()))
    }

    /// Whether the agent can put text of its own there, alone or in a list or an open object.
    pub(crate) fn is_free_text(&self) -> bool {
        self.free || self.kind.contains("object") && !self.structured
    }
}

/// The parameters of a schema.
pub(crate) struct Parameters {
    /// Each after the one that holds it.
    pub list: Vec<Parameter>,
    /// Whether a bound cut the walk short.
    pub partial: bool,
}

/// The references that led to a schema, to stop at a cycle.
struct Trail<'a>(&'a Value, Option<Rc<Trail<'a>>>);

#[derive(Clone)]
struct Visit<'a> {
    schema: &'a Value,
    /// The parameter that the schema describes. `None` at the root.
    owner: Option<usize>,
    /// How many arrays deep in that parameter the schema is.
    arrays: usize,
    trail: Option<Rc<Trail<'a>>>,
}

struct Walk<'a> {
    root: &'a Value,
    queue: VecDeque<Visit<'a>>,
    by_path: HashMap<String, usize>,
    found: Parameters,
    work: usize,
}

pub(crate) fn parameters(root: &Value) -> Parameters {
    let first = Visit { schema: root, owner: None, arrays: 0, trail: None };
    let found = Parameters { list: Vec::new(), partial: false };
    let mut walk = Walk { root, queue: [first].into(), by_path: HashMap::new(), found, work: 0 };
    for _ in 0..MOST_SCHEMAS {
        let Some(visit) = walk.queue.pop_front() else { break };
        walk.describe(&visit);
        walk.descend(&visit);
        if walk.work > MOST_WORK {
            break;
        }
    }
    walk.found.partial |= !walk.queue.is_empty();
    for parameter in walk.found.list.iter_mut().filter(|parameter| parameter.kind.is_empty()) {
        parameter.free = parameter.choices.is_empty() && !parameter.structured;
        parameter.kind = "any".to_owned();
    }
    walk.found
}

impl<'a> Walk<'a> {
    /// Adds what one schema says to its parameter. A union's members each have a say.
    fn describe(&mut self, visit: &Visit<'a>) {
        let Some(parameter) = visit.owner.and_then(|at| self.found.list.get_mut(at)) else {
            return;
        };
        let schema = visit.schema;
        let choices = schema.get("enum").or_else(|| schema.get("const"));
        let copied =
            ["description", "format", "contentMediaType", "type"].map(|key| schema.get(key));
        let copied = copied.into_iter().chain([choices]).flat_map(each);
        self.work += copied.map(|value| 16 + value.as_str().map_or(0, str::len)).sum::<usize>();
        let text = |key| schema.get(key).and_then(Value::as_str);
        if parameter.description.is_empty() {
            text("description").unwrap_or_default().clone_into(&mut parameter.description);
        }
        if let Some(format) = text("format").or_else(|| text("contentMediaType")) {
            format.clone_into(&mut parameter.format);
        }
        let listed = each(choices).filter_map(Value::as_str).map(str::to_owned);
        parameter.choices.extend(listed);
        for kind in each(schema.get("type")).filter_map(Value::as_str).take(8) {
            let typed_items = schema.get("items").is_some_and(|items| {
                ["type", "$ref", "anyOf", "oneOf"].iter().any(|key| items.get(key).is_some())
            });
            if kind == "array" && typed_items {
                continue;
            }
            parameter.free |= matches!(kind, "string" | "array") && choices.is_none();
            let kind = kind.to_owned() + &"[]".repeat(visit.arrays);
            if !parameter.kind.split('|').any(|known| known == kind) {
                parameter.kind += if parameter.kind.is_empty() { "" } else { "|" };
                parameter.kind += &kind;
            }
        }
    }

    fn descend(&mut self, visit: &Visit<'a>) {
        let Some(schema) = visit.schema.as_object() else { return };
        for (keyword, value) in schema {
            self.work += keyword.len() + each(Some(value)).count() + members(value).count();
            match keyword.as_str() {
                "$ref" | "$dynamicRef" => self.follow(visit, value),
                "anyOf" | "oneOf" | "allOf" | "then" | "else" => {
                    each(Some(value))
                        .for_each(|schema| self.push(Visit { schema, ..visit.clone() }));
                }
                "dependentSchemas" => {
                    members(value)
                        .for_each(|(_, schema)| self.push(Visit { schema, ..visit.clone() }));
                }
                "items" | "prefixItems" | "additionalItems" | "contains" => {
                    for schema in each(Some(value)).filter(|schema| schema.is_object()) {
                        self.push(Visit { schema, arrays: visit.arrays + 1, ..visit.clone() });
                    }
                }
                "properties" => {
                    for (key, child) in members(value) {
                        let required =
                            each(schema.get("required")).take(256).any(|name| name == key);
                        self.add(visit, Some(key), child, required);
                    }
                }
                "patternProperties" => {
                    members(value).for_each(|(_, child)| self.add(visit, None, child, false));
                }
                "additionalProperties" if has_structure(value) => {
                    self.add(visit, None, value, false)
                }
                _ => {}
            }
        }
    }

    fn push(&mut self, visit: Visit<'a>) {
        if self.queue.len() < MOST_SCHEMAS {
            self.queue.push_back(visit);
        } else {
            self.found.partial = true;
        }
    }

    /// Only references into the same schema are followed: a scan fetches nothing.
    fn follow(&mut self, visit: &Visit<'a>, reference: &Value) {
        let reference = reference.as_str().unwrap_or_default();
        self.work += reference.len() + if reference.starts_with("#/") { 0 } else { MOST_SCHEMAS };
        let Some(target) = resolve(self.root, reference) else { return };
        let mut trail = std::iter::successors(visit.trail.as_deref(), |step| step.1.as_deref());
        if std::ptr::eq(target, self.root) || trail.any(|step| std::ptr::eq(step.0, target)) {
            if let Some(parameter) = visit.owner.and_then(|at| self.found.list.get_mut(at)) {
                parameter.structured = true;
            }
            return self.describe(&Visit { schema: target, ..visit.clone() });
        }
        let trail = Some(Rc::new(Trail(target, visit.trail.clone())));
        self.push(Visit { schema: target, trail, ..visit.clone() });
    }

    fn add(&mut self, visit: &Visit<'a>, key: Option<&str>, schema: &'a Value, required: bool) {
        let (mut path, mut depth) = (String::new(), 0);
        if let Some(owner) = visit.owner.and_then(|at| self.found.list.get_mut(at)) {
            owner.structured = true;
            (path, depth) = (owner.path.clone() + &"[]".repeat(visit.arrays), owner.depth + 1);
        }
        let plain = |it: char| it.is_ascii_alphanumeric() || matches!(it, '_' | '-');
        match key {
            Some(key) if key.is_empty() || !key.chars().all(plain) => {
                path += &format!("[{}]", witgate_json::quote(key));
            }
            _ => path.extend([if depth == 0 { "" } else { "." }, key.unwrap_or("*")]),
        }
        self.work += path.len();
        let list = &mut self.found.list;
        if path.len() > LONGEST_PATH || list.len() >= MOST_SCHEMAS {
            self.found.partial = true;
            return;
        }
        let at = *self.by_path.entry(path).or_insert_with_key(|path| {
            let words = words(key.unwrap_or_default());
            list.push(Parameter {
                path: path.clone(),
                required,
                words,
                depth,
                ..Parameter::default()
            });
            list.len() - 1
        });
        self.push(Visit { schema, owner: Some(at), arrays: 0, trail: visit.trail.clone() });
    }
}

fn resolve<'a>(root: &'a Value, reference: &str) -> Option<&'a Value> {
    let fragment = reference.strip_prefix('#').unwrap_or(reference);
    let decoded = || url::form_urlencoded::parse(fragment.as_bytes()).next().map(|pair| pair.0);
    root.pointer(fragment).or_else(|| root.pointer(&decoded()?)).or_else(|| {
        let holders = ["$defs", "definitions"].into_iter().filter(|_| !fragment.starts_with('/'));
        let defined = holders.filter_map(|key| root.get(key));
        defined.flat_map(members).map(|(_, schema)| schema).take(MOST_SCHEMAS).find(|schema| {
            ["$anchor", "$dynamicAnchor", "$id"]
                .iter()
                .any(|key| schema.get(key).is_some_and(|it| it == fragment))
        })
    })
}

fn has_structure(schema: &Value) -> bool {
    ["properties", "$ref", "items", "anyOf", "oneOf", "allOf", "format"]
        .iter()
        .any(|key| schema.get(key).is_some())
}

/// The elements of an array, or the one value that stands in its place.
fn each(value: Option<&Value>) -> impl Iterator<Item = &Value> {
    value.into_iter().flat_map(|value| match value {
        Value::Array(elements) => elements.as_slice(),
        single => std::slice::from_ref(single),
    })
}

fn members(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}
