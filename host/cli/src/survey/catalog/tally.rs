//! Stores servers as they come, and reports on each that changed or failed.

use std::collections::HashSet;

use anyhow::{Result, anyhow};
use serde::Serialize;
use serde_json::{Value, json};
use witgate_scan::{Catalog, Entry, Outcome, to_json};

use crate::survey::live::Connection;
use crate::survey::target::{Target, refused};
use crate::survey::terminal::{complain, count, print, say};

/// How many servers came to each end, and how many tools those stored have.
#[derive(Default, Serialize)]
pub struct Counts {
    added: usize,
    pub changed: usize,
    unchanged: usize,
    pub failed: usize,
    tools: usize,
}

pub struct Tally<'a> {
    catalog: &'a mut Catalog,
    counts: Counts,
    /// The names stored so far.
    pub names: HashSet<String>,
    /// What to print at the end, when the report is JSON.
    json: Option<Vec<Value>>,
}

impl<'a> Tally<'a> {
    pub fn new(catalog: &'a mut Catalog, json: bool) -> Self {
        Self {
            catalog,
            counts: Counts::default(),
            names: HashSet::new(),
            json: json.then(Vec::new),
        }
    }

    pub fn fail(&mut self, error: &anyhow::Error) {
        complain(error);
        self.counts.failed += 1;
        self.json.iter_mut().for_each(|all| all.push(json!({"error": format!("{error:#}")})));
    }

    /// Stores a running server. One that refuses to list has not lost its tools, so its record
    /// keeps those last seen.
    pub fn look_at(&mut self, target: &Target, connection: &Connection) -> Result<()> {
        let mut seen = match target.observe(connection) {
            Ok(seen) => seen,
            Err(error) => return self.store(vec![Err(error)]),
        };
        if seen.tools.is_none() {
            self.fail(&refused(&seen.name));
            if let Some(stored) = self.catalog.get(&seen.name)? {
                (seen.tools, seen.identity.claimed) =
                    (stored.seen.tools, stored.seen.identity.claimed);
            }
        }
        self.store(vec![Ok(Entry::new(seen, target.source.to_json()?))])
    }

    /// One transaction for those that could be read. Only the catalogue's own failure is an error.
    pub fn store(&mut self, batch: Vec<Result<Entry>>) -> Result<()> {
        let mut entries = Vec::new();
        for entry in batch {
            match entry {
                Ok(entry) if self.names.insert(entry.name().to_owned()) => entries.push(entry),
                Ok(entry) => self.fail(&anyhow!(
                    "{}: an earlier list has the name `{}` too",
                    entry.address(),
                    entry.name()
                )),
                Err(error) => self.fail(&error),
            }
        }
        let outcomes = self.catalog.store(&entries, jiff::Timestamp::now())?;
        for (entry, outcome) in entries.iter().zip(outcomes) {
            self.counts.tools += entry.tool_count();
            match outcome {
                Outcome::Added => self.counts.added += 1,
                Outcome::Changed(changes) => {
                    self.counts.changed += 1;
                    if let Some(all) = &mut self.json {
                        all.push(json!({"name": entry.name(), "changes": changes}));
                        continue;
                    }
                    say(&format!("{} changed:", entry.name()))?;
                    changes.iter().try_for_each(|change| say(&format!("  {change}")))?;
                }
                _ => self.counts.unchanged += 1,
            }
        }
        Ok(())
    }

    pub fn finish(self) -> Result<Counts> {
        let Counts { added, changed, unchanged, failed, tools } = self.counts;
        if let Some(servers) = self.json {
            print(&to_json(&json!({"version": 1, "counts": self.counts, "servers": servers})))?;
            return Ok(self.counts);
        }
        let servers = match self.names.iter().next().filter(|_| self.names.len() == 1) {
            Some(name) => name.clone(),
            None => count(self.names.len(), "server"),
        };
        let tools = count(tools, "tool");
        say(&format!(
            "{servers}, {tools}: {added} added, {changed} changed, {unchanged} unchanged, {failed} failed"
        ))?;
        Ok(self.counts)
    }
}
