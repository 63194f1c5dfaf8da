//! Changes what a document says, and keeps its comments, order and style.
//!
//! Each round parses the text, and splices it where it differs from what is wanted. Only a text
//! that parses to exactly the wanted value is returned, so a wrong splice can only cause a refusal.

mod block;
mod flow;
mod spell;

use std::collections::{HashMap, HashSet};

use witgate_json::{Kind, Value as Json, same};

use super::{Node, Value};
use crate::diagnostics::{Report, Span};

/// A list or a map loses one item in a round.
const ROUNDS: usize = 512;

/// Why a document was not changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("this change cannot be made safely in the way the file is written; make it in the text")]
#[non_exhaustive]
pub struct PatchError;

/// Edits JSON or YAML, with LF line endings, until it reads as the JSON text `wanted`.
pub fn patch(source: &str, file_name: &str, wanted: &str) -> Result<String, PatchError> {
    let wanted = witgate_json::Parser::new().tolerant().parse(wanted).map_err(|_| PatchError)?;
    let json = super::json::parse(source).is_ok();
    let mut text = source.to_owned();
    for _ in 0..ROUNDS {
        let mut report = Report::default();
        let root = super::parse(&text, file_name, &mut report);
        let root = root.filter(|_| !report.has_errors()).ok_or(PatchError)?;
        let mut round = Round { text: &text, json, splices: Vec::new() };
        round.compare(&root, wanted, None).ok_or(PatchError)?;
        let mut splices = round.splices;
        if splices.is_empty() {
            let done = same(Json::trusted(&root.to_json()), wanted);
            return if done { Ok(text) } else { Err(PatchError) };
        }
        splices.sort_by_key(|(span, _)| (span.start, span.end));
        let (mut next, mut passed) = (String::new(), 0);
        for (span, new) in splices {
            next.extend([text.get(passed..span.start).ok_or(PatchError)?, &new]);
            passed = span.end;
        }
        text = next + text.get(passed..).ok_or(PatchError)?;
    }
    Err(PatchError)
}

struct Round<'a> {
    text: &'a str,
    /// Whether new text must be JSON.
    json: bool,
    splices: Vec<(Span, String)>,
}

/// A member or an element, as it is written.
struct Item<'a> {
    /// Where its key starts, or else its value.
    start: usize,
    key: Option<&'a Span>,
    node: &'a Node,
}

/// A member or an element that is to be written.
type Addition<'a> = (Option<String>, Json<'a>);

impl Round<'_> {
    fn from(&self, at: usize) -> &str {
        self.text.get(at..).unwrap_or_default()
    }

    fn line_start(&self, at: usize) -> usize {
        self.text.get(..at).and_then(|before| before.rfind('\n')).map_or(0, |end| end + 1)
    }

    /// Where the line's LF is, or the text ends.
    fn line_end(&self, at: usize) -> usize {
        self.from(at).find('\n').map_or(self.text.len(), |end| at + end)
    }

    /// What stands before `at` on its line.
    fn lead(&self, at: usize) -> &str {
        self.text.get(self.line_start(at)..at).unwrap_or_default()
    }

    fn is_flow(&self, node: &Node) -> bool {
        matches!(node.value, Value::Map(_) | Value::List(_))
            && self.from(node.span.start).starts_with(['{', '['])
    }

    /// `key` is the node's own, if it stands in a block map.
    fn compare(&mut self, node: &Node, wanted: Json<'_>, key: Option<&Span>) -> Option<()> {
        let equal = |node: &Node, wanted| same(Json::trusted(&node.to_json()), wanted);
        if equal(node, wanted) {
            return Some(());
        }
        // An alias gets a value of its own, since its anchor serves others too.
        let alias = self.from(node.span.start).starts_with('*');
        let items = items(node);
        let (surplus, pairs, added): (_, Vec<_>, Vec<Addition>) = match (&node.value, wanted.kind())
        {
            (Value::Map(members), Kind::Object) if !alias => {
                let values: HashMap<_, _> = wanted.members().collect();
                let known: HashSet<_> = members.iter().map(|member| &*member.key).collect();
                let pairs = Vec::from_iter(members.iter().map(|it| values.get(&*it.key).copied()));
                let new = wanted.members().filter(|(key, _)| !known.contains(&**key));
                let new = new.map(|(key, value)| (Some(key.into()), value));
                (pairs.iter().position(Option::is_none), pairs, new.collect())
            }
            (Value::List(old), Kind::Array) if !alias => {
                let new = Vec::from_iter(wanted.elements());
                let alike = old.iter().zip(&new).take_while(|(old, new)| equal(old, **new)).count();
                let added = new.iter().skip(old.len()).map(|value| (None, *value)).collect();
                (
                    (old.len() > new.len()).then_some(alike),
                    new.into_iter().map(Some).collect(),
                    added,
                )
            }
            _ => {
                let span = node.span.start..self.flow_end(node)?;
                self.splices.push((span, spell::flow(wanted, self.json)));
                return Some(());
            }
        };
        let flow = self.is_flow(node);
        match (added.is_empty(), surplus) {
            (false, _) if flow => match key.filter(|_| items.is_empty()) {
                Some(key) => self.unfold(node, key, &added),
                None => self.add_flow(node, &items, &added),
            },
            (false, _) => self.add_block(&items, &added),
            (true, Some(index)) if flow => self.remove_flow(&items, index),
            (true, Some(index)) => self.remove_block(&items, index, key),
            (true, None) => items.iter().zip(pairs).try_for_each(|(item, wanted)| {
                self.compare(item.node, wanted?, item.key.filter(|_| !flow))
            }),
        }
    }
}

/// Without the members that a merge key brought, the order is that of the text.
fn items(node: &Node) -> Vec<Item<'_>> {
    match &node.value {
        Value::Map(members) => members
            .iter()
            .map(|it| Item { start: it.span.start, key: Some(&it.span), node: &it.node })
            .collect(),
        Value::List(nodes) => {
            nodes.iter().map(|node| Item { start: node.span.start, key: None, node }).collect()
        }
        _ => Vec::new(),
    }
}
