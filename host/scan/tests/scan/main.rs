//! Tests of rating, reports, the catalogue and client configurations.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, clippy::indexing_slicing)]

mod accuracy;
mod catalog;
mod clients;
mod rating;
mod record;
mod signals;

use serde_json::{Value, json};
use witgate_scan::{Annotations, Observation, Record, Tool, ToolList};

fn rate(definition: Value) -> Tool {
    Tool::rate(&definition, Annotations::Heeded)
}

fn described(name: &str, description: &str) -> Value {
    json!({"name": name, "description": description})
}

fn observe(name: &str, tools: Value) -> Observation {
    let mut seen = Observation::new(name);
    seen.tools = Some(ToolList::parse(&tools.to_string()).unwrap());
    seen
}

fn record(tools: Value) -> Record {
    Record::new(&observe("server", tools), Annotations::Heeded)
}
