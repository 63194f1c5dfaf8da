//! Reads paths such as `args.items[].amount`.

use super::Reader;
use crate::diagnostics::Span;
use crate::syntax::Node;
use crate::tables::{Path, Root, Step};

/// No argument nests deeper.
const MOST_STEPS: usize = 128;

impl Reader<'_> {
    pub(super) fn path_in(&mut self, node: &Node) -> Option<Path> {
        let text = self.text(node, "a path")?;
        self.path(text, &node.span)
    }

    pub(super) fn path(&mut self, text: &str, span: &Span) -> Option<Path> {
        match parse(text) {
            Ok((root, steps)) => Some(Path { text: text.into(), root, steps }),
            Err(fix) => self.report.error(span, &format!("invalid path `{text}`"), fix),
        }
    }
}

fn parse(text: &str) -> Result<(Root, Vec<Step>), &'static str> {
    let under = |root| text.strip_prefix(root).filter(|rest: &&str| rest.starts_with(['.', '[']));
    let (root, mut rest) = match (under("args"), under("caller.claims")) {
        (Some(rest), _) => (Root::Args, rest),
        (_, Some(rest)) => (Root::Claims, rest),
        _ if text == "caller.grant" => return Ok((Root::Grant, Vec::new())),
        _ if under("state").is_some() => {
            return Err(
                "a `state.` path goes directly in the `conditions` beside its `state` block",
            );
        }
        _ => return Err("a path starts with `args.` or `caller.claims.`, or is `caller.grant`"),
    };
    let mut steps = Vec::new();
    while !rest.is_empty() {
        let step;
        (step, rest) = next_step(rest)?;
        steps.push(step);
    }
    match steps.first() {
        _ if steps.len() > MOST_STEPS => Err("it is nested too deeply"),
        Some(Step::Key(_)) => Ok((root, steps)),
        _ => Err("name a key first, as in `args.items[]`"),
    }
}

fn next_step(text: &str) -> Result<(Step, &str), &'static str> {
    if let Some(rest) = text.strip_prefix("[]") {
        return Ok(rest
            .strip_prefix('?')
            .map_or((Step::Each, rest), |rest| (Step::EachPresent, rest)));
    }
    if let Some(rest) = text.strip_prefix('.') {
        let (key, rest) = rest.split_at(rest.find(['.', '[']).unwrap_or(rest.len()));
        // Each of these would name a key that no call has, so a `deny_if` would never fire.
        return match key {
            "" => Err("a key is empty"),
            "*" => Err("write `[]` for every element of an array"),
            _ if key.trim() != key || key.contains([']', '*', '?', '"']) => {
                Err(r#"write an unusual key in brackets, as in `args["a b?"]`"#)
            }
            _ => Ok((Step::Key(key.into()), rest)),
        };
    }
    let bracketed = text.strip_prefix('[').and_then(|inside| {
        if let Some(quoted) = inside.strip_prefix('\'') {
            return quoted.split_once("']").map(|(key, rest)| (Step::Key(key.into()), rest));
        }
        if !inside.starts_with('"') {
            let (index, rest) = inside.split_once(']')?;
            return Some((Step::Index(index.parse().ok()?), rest));
        }
        let key = witgate_json::Value::trusted(text).elements().next()?.text();
        let rest = inside.strip_prefix(key)?.strip_prefix(']')?;
        Some((Step::Key(witgate_json::parse(key).ok()?.as_str()?.into()), rest))
    });
    bracketed.ok_or(r#"a step is `.key`, `["key"]`, `[0]`, `[]` or `[]?`"#)
}
