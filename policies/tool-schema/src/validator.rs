//! Applies a JSON Schema, from draft 6 to 2020-12, to JSON text.
//!
//! The `jsonschema` and `boon` crates seed their hash maps through JavaScript on this target, so
//! neither makes a component. A keyword that this cannot enforce refuses the call.

use witgate_guest::{Json, Kind};
use witgate_json::canonical;

use crate::scalar;

/// Ends a cycle of references. It is enough for arguments nested as deep as a gateway takes them.
const DEEPEST: usize = 512;

const UNSUPPORTED: [&str; 4] =
    ["unevaluatedProperties", "unevaluatedItems", "$dynamicRef", "$recursiveRef"];

/// Both hold only the schema's own words, since they go to the audit log.
pub(crate) enum Fault {
    /// The arguments break the keyword at this place.
    Mismatch(String),
    Unusable(String),
}

impl Fault {
    pub(crate) fn unusable(keyword: &str) -> Self {
        Self::Unusable(format!("its `{keyword}` is invalid or unsupported"))
    }
}

type Outcome = Result<(), Fault>;

pub(crate) struct Validator<'a> {
    root: Json<'a>,
}

impl<'a> Validator<'a> {
    pub(crate) fn new(root: Json<'a>) -> Self {
        Self { root }
    }

    pub(crate) fn check(&self, schema: Json<'a>, value: Json<'_>, depth: usize) -> Outcome {
        match (schema.kind(), schema.as_bool()) {
            _ if depth > DEEPEST => Err(Fault::Unusable("its references go too deep".into())),
            (_, Some(verdict)) => holds(verdict),
            (Kind::Object, _) => schema.members().try_for_each(|(name, keyword)| {
                let applying =
                    Applying { validator: self, schema, keyword, value, depth: depth + 1 };
                under(&name, applying.keyword(&name))
            }),
            _ => Err(Fault::Unusable("a part of it is not a schema".into())),
        }
    }

    fn resolve(&self, reference: Json<'_>) -> Option<Json<'a>> {
        let reference = reference.as_str()?;
        let mut steps = reference.split('/');
        steps.next().filter(|start| *start == "#")?;
        steps.try_fold(self.root, |at, step| match at.kind() {
            Kind::Array => at.elements().nth(step.parse().ok()?),
            _ => at.get(&step.replace("~1", "/").replace("~0", "~")),
        })
    }
}

/// One keyword of one schema, against one value.
struct Applying<'v, 'a> {
    validator: &'v Validator<'a>,
    schema: Json<'a>,
    keyword: Json<'a>,
    value: Json<'v>,
    depth: usize,
}

impl<'a> Applying<'_, 'a> {
    fn check(&self, schema: Json<'a>, value: Json<'_>) -> Outcome {
        self.validator.check(schema, value, self.depth)
    }

    /// An unusable schema stays an error, or `not` would turn it into a pass.
    fn passes(&self, schema: Json<'a>, value: Json<'_>) -> Result<bool, Fault> {
        match self.check(schema, value) {
            Err(Fault::Mismatch(_)) => Ok(false),
            other => other.map(|()| true),
        }
    }

    fn keyword(&self, name: &str) -> Outcome {
        let Self { schema, keyword, value, .. } = *self;
        let passing = || count(keyword.elements().map(|choice| self.passes(choice, value)));
        match name {
            _ if UNSUPPORTED.contains(&name) => Err(Fault::unusable(name)),
            // It would change what the references under it mean.
            "$id" if schema.text() != self.validator.root.text() => Err(Fault::unusable(name)),
            "allOf" | "required" if keyword.kind() == Kind::Object => Err(Fault::unusable(name)),
            "$ref" => {
                self.check(self.validator.resolve(keyword).ok_or(Fault::unusable(name))?, value)
            }
            "allOf" => keyword.elements().try_for_each(|part| self.check(part, value)),
            "anyOf" => holds(passing()? > 0),
            "oneOf" => holds(passing()? == 1),
            "not" => holds(!self.passes(keyword, value)?),
            "if" => {
                let branch = if self.passes(keyword, value)? { "then" } else { "else" };
                schema.get(branch).map_or(Ok(()), |schema| under(branch, self.check(schema, value)))
            }
            _ => {
                holds(scalar::holds(name, keyword, value).ok_or_else(|| Fault::unusable(name))?)?;
                match value.kind() {
                    Kind::Object => self.on_object(name),
                    Kind::Array => self.on_array(name),
                    _ => Ok(()),
                }
            }
        }
    }

    fn on_object(&self, name: &str) -> Outcome {
        let Self { schema, keyword, value, .. } = *self;
        let has_all = |names: Json<'_>| {
            names
                .elements()
                .filter_map(Json::as_str)
                .try_for_each(|name| under(&name, holds(value.get(&name).is_some())))
        };
        // The schemas in `patterns` whose pattern matches a key.
        let matching = |patterns: Option<Json<'a>>, key: &str| {
            let each = patterns
                .into_iter()
                .flat_map(Json::members)
                .map(|(pattern, schema)| Some(scalar::matches(&pattern, key)?.then_some(schema)));
            let found = each
                .collect::<Option<Vec<_>>>()
                .ok_or_else(|| Fault::unusable("patternProperties"))?;
            Ok(found.into_iter().flatten())
        };
        match name {
            "required" => has_all(keyword),
            "properties" => keyword.members().try_for_each(|(key, schema)| {
                value.get(&key).map_or(Ok(()), |member| under(&key, self.check(schema, member)))
            }),
            "patternProperties" => value.members().try_for_each(|(key, member)| {
                matching(Some(keyword), &key)?.try_for_each(|schema| self.check(schema, member))
            }),
            "additionalProperties" => value.members().try_for_each(|(key, member)| {
                let named = schema.at(&["properties", &key]).is_some()
                    || matching(schema.get("patternProperties"), &key)?.next().is_some();
                if named { Ok(()) } else { self.check(keyword, member) }
            }),
            "propertyNames" => value.members().try_for_each(|(key, _)| {
                self.check(keyword, Json::trusted(&witgate_json::quote(&key)))
            }),
            "dependencies" | "dependentRequired" | "dependentSchemas" => {
                let mut present = keyword.members().filter(|(key, _)| value.get(key).is_some());
                present.try_for_each(|(key, need)| match need.kind() {
                    Kind::Array => under(&key, has_all(need)),
                    _ => under(&key, self.check(need, value)),
                })
            }
            _ => Ok(()),
        }
    }

    fn on_array(&self, name: &str) -> Outcome {
        let Self { schema, keyword, value, .. } = *self;
        let tuple = |key| schema.get(key).filter(|list| list.kind() == Kind::Array);
        let after = |tuple: Option<Json<'_>>| {
            let mut rest = value.elements().skip(tuple.map_or(0, |list| list.elements().count()));
            rest.try_for_each(|item| self.check(keyword, item))
        };
        match name {
            "prefixItems" | "items" if keyword.kind() == Kind::Array => keyword
                .elements()
                .zip(value.elements())
                .try_for_each(|(schema, item)| self.check(schema, item)),
            "items" => after(tuple("prefixItems")),
            "additionalItems" if tuple("items").is_some() => after(tuple("items")),
            "contains" => {
                let found = count(value.elements().map(|item| self.passes(keyword, item)))?;
                let bound = |key| schema.get(key).and_then(scalar::count);
                holds(
                    (bound("minContains").unwrap_or(1)
                        ..=bound("maxContains").unwrap_or(usize::MAX))
                        .contains(&found),
                )
            }
            "uniqueItems" if keyword.as_bool() == Some(true) => {
                let mut items: Vec<_> = value.elements().map(canonical).collect();
                items.sort_unstable();
                holds(items.is_sorted_by(|a, b| a < b))
            }
            _ => Ok(()),
        }
    }
}

fn count(passes: impl Iterator<Item = Result<bool, Fault>>) -> Result<usize, Fault> {
    passes.map(|passed| passed.map(usize::from)).sum()
}

fn holds(verdict: bool) -> Outcome {
    if verdict { Ok(()) } else { Err(Fault::Mismatch(String::new())) }
}

fn under(step: &str, outcome: Outcome) -> Outcome {
    outcome.map_err(|fault| match fault {
        Fault::Mismatch(place) => Fault::Mismatch(format!("/{step}{place}")),
        unusable => unusable,
    })
}
