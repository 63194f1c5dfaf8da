//! Follows a path into a call.

use std::ops::ControlFlow;

use witgate_guest::{Call, Json, Kind, Lookup};
use witgate_json::quote;

use crate::tables::{Path, Root, Step};

/// What a path leads to.
#[derive(Clone, Copy)]
pub enum Found<'a> {
    /// Never null.
    Value(Json<'a>),
    Absent,
    Unclear,
}

/// Is shown each thing that a path leads to, and may stop the walk.
pub type Visit<'v> = &'v mut dyn FnMut(Found<'_>) -> ControlFlow<()>;

/// Visits once, or once for each element under `[]`. Says whether the walk reached its end.
pub fn walk(path: &Path, call: &Call, visit: Visit<'_>) -> bool {
    let grant;
    let root = match path.root {
        Root::Args => Some(call.args_json()),
        Root::Claims => call.caller().claims(),
        Root::Grant => {
            grant = quote(call.caller().grant());
            Some(Json::trusted(&grant))
        }
    };
    descend(present(root), &path.steps, visit).is_continue()
}

fn descend(found: Found<'_>, steps: &[Step], visit: Visit<'_>) -> ControlFlow<()> {
    let (Found::Value(value), [step, rest @ ..]) = (found, steps) else { return visit(found) };
    if !matches!(step, Step::Each | Step::EachPresent) || value.kind() != Kind::Array {
        return descend(child(value, step), rest, visit);
    }
    for element in value.elements() {
        if *step == Step::Each || !lacks(element, rest.first()) {
            descend(present(Some(element)), rest, visit)?;
        }
    }
    ControlFlow::Continue(())
}

/// Whether `[]?` skips an element, given the step that comes next.
pub fn lacks(element: Json<'_>, next: Option<&Step>) -> bool {
    element.kind() == Kind::Null
        || next.is_some_and(|step| matches!(child(element, step), Found::Absent))
}

/// Takes one key or index.
fn child<'a>(value: Json<'a>, step: &Step) -> Found<'a> {
    match (step, value.kind()) {
        (Step::Key(key), Kind::Object) => match value.lookup(key) {
            Lookup::Found(value) => present(Some(value)),
            Lookup::Absent => Found::Absent,
            Lookup::Ambiguous => Found::Unclear,
        },
        (Step::Index(index), Kind::Array) => present(value.elements().nth(*index as usize)),
        _ => Found::Unclear,
    }
}

fn present(value: Option<Json<'_>>) -> Found<'_> {
    value.filter(|value| value.kind() != Kind::Null).map_or(Found::Absent, Found::Value)
}
