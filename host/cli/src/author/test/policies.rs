//! The policies under test: each is built and loaded once, and keeps track of its rules.

use std::collections::HashMap;
use std::path::Path;
use std::rc::Rc;

use anyhow::{Result, anyhow};
use witgate_gateway::{Loader, PolicyRef};
use witgate_json::Value;
use witgate_runtime::Policy;

use super::case::Source;
use crate::author::build::{self, Reuse};
use crate::author::language::module_name;
use crate::author::note;

/// Above this size, compiling takes long enough to want explaining.
const LARGE_BYTES: usize = 8 << 20;

pub struct Policies {
    loader: Loader,
    /// By path. A failure is kept too, so that a broken module is not built again for each case.
    contents: HashMap<String, Result<Rc<[u8]>, String>>,
    loaded: HashMap<Source, Policy>,
    rules: Vec<Rules>,
}

/// The rules that one component can name, and whether a case reached each.
struct Rules {
    digest: String,
    path: String,
    reached: Vec<(String, bool)>,
}

impl Policies {
    pub fn new(loader: Loader) -> Self {
        Self { loader, contents: HashMap::new(), loaded: HashMap::new(), rules: Vec::new() }
    }

    /// The document or component, which for a folder means building it.
    pub fn content(&mut self, source: &Source) -> Result<Rc<[u8]>> {
        if let Some(document) = &source.inline {
            return Ok(document.as_bytes().into());
        }
        let read = || {
            let bytes = match Path::new(&source.path) {
                folder if folder.is_dir() => build::component(folder, Reuse::IfUnchanged)?,
                _ => self.loader.read(&source.path)?,
            };
            if bytes.len() > LARGE_BYTES {
                note(&format!("Loading {} MB, which is slow the first time", bytes.len() >> 20));
            }
            anyhow::Ok(bytes.into())
        };
        let known = self.contents.entry(source.path.clone());
        let content = known.or_insert_with(|| read().map_err(|error| format!("{error:#}")));
        content.clone().map_err(|error| anyhow!(error))
    }

    pub fn load(&mut self, source: &Source, content: &[u8]) -> Result<Policy> {
        if let Some(policy) = self.loaded.get(source) {
            return Ok(policy.clone());
        }
        let folder = Some(Path::new(&source.path)).filter(|path| path.is_dir());
        let mut reference = PolicyRef::new(folder.map_or(source.path.clone(), module_name));
        reference.name.clone_from(&source.name);
        reference.settings.clone_from(&source.settings);
        let policy = self.loader.load_bytes(content, &reference)?;
        self.expect_rules(&policy, &source.path, content);
        self.loaded.insert(source.clone(), policy.clone());
        Ok(policy)
    }

    fn expect_rules(&mut self, policy: &Policy, path: &str, content: &[u8]) {
        let described = Value::trusted(policy.description()).get("rules");
        let names: Vec<String> = match described {
            Some(list) => list.elements().filter_map(Value::as_str).map(Into::into).collect(),
            None => document_rules(content, path).unwrap_or_default(),
        };
        if !self.rules.iter().any(|rules| rules.digest == policy.digest()) {
            let digest = policy.digest().into();
            self.rules.push(Rules { digest, path: path.into(), reached: Vec::new() });
        }
        // A module's rules may depend on its settings, so each load can add some.
        for rules in self.rules.iter_mut().filter(|rules| rules.digest == policy.digest()) {
            for name in &names {
                if !rules.reached.iter().any(|(known, _)| known == name) {
                    rules.reached.push((name.clone(), false));
                }
            }
        }
    }

    pub fn reach(&mut self, policy: &Policy, rule: &str) {
        let own = self.rules.iter_mut().filter(|rules| rules.digest == policy.digest());
        for (name, reached) in own.flat_map(|rules| &mut rules.reached) {
            *reached |= name == rule;
        }
    }

    /// A line for each rule that no decision named.
    pub fn unreached(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for Rules { path, reached, .. } in &self.rules {
            let missed = reached.iter().filter(|(_, reached)| !reached);
            lines.extend(missed.map(|(name, _)| format!("{path}: {name}")));
        }
        lines
    }
}

fn document_rules(content: &[u8], path: &str) -> Option<Vec<String>> {
    let compiled = match witgate_compiler::is_wasm(content) {
        true => witgate_compiler::compile(witgate_compiler::source_of(content)?.as_bytes(), path),
        false => witgate_compiler::compile(content, path),
    };
    Some(compiled.ok()?.rule_ids().to_vec())
}
