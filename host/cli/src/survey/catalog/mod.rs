//! `witgate catalog`.

mod import;
mod recheck;
mod tally;

use std::fs::OpenOptions;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde_json::json;
use witgate_scan::{Annotations, Category, Record, columns, to_json};

use self::tally::Tally;
use super::scan::Format;
use super::target::Targets;
use super::terminal::{note, print, say};
use crate::files::{folder_of, user_folder};

#[derive(clap::Args)]
pub struct Catalog {
    /// The catalogue's file [default: catalog.db in the user's state folder]
    #[arg(long, global = true, value_name = "FILE", env = "WITGATE_CATALOG")]
    catalog: Option<PathBuf>,
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Scan servers, or import saved tool lists, and keep their records
    Add {
        /// Saved lists: files, folders of .json files, or .jsonl files with a server on each line
        #[arg(group = "servers", value_name = "PATH", conflicts_with = "name")]
        paths: Vec<PathBuf>,
        #[command(flatten)]
        targets: Targets,
    },
    /// Find tools by words of their name, description or server
    Search {
        /// All of them must occur
        #[arg(required_unless_present = "category")]
        words: Vec<String>,
        /// Only Read, Other, Write, Execute, Destructive or Financial tools
        #[arg(long)]
        category: Option<Category>,
        /// The most results
        #[arg(long, default_value_t = 20)]
        limit: u32,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Print a server's record, and how it has changed
    Show {
        /// The server's name
        name: String,
        #[command(flatten)]
        format: Format,
    },
    /// Look at servers again, and report what changed. Fails if anything did
    Recheck(recheck::Recheck),
}

impl Catalog {
    pub fn run(&self) -> Result<bool> {
        let mut catalog = self.open()?;
        match &self.action {
            Action::Add { paths, targets } => {
                let mut tally = Tally::new(&mut catalog, false);
                add(&mut tally, paths, targets)?;
                Ok(tally.finish()?.failed == 0)
            }
            Action::Search { words, category, limit, json } => {
                let hits = catalog.search(&words.join(" "), *category, *limit)?;
                let mut rows =
                    vec![["SERVER", "GRADE", "TOOL", "CATEGORY", "DESCRIPTION"].map(str::to_owned)];
                rows.extend(hits.iter().cloned().map(|hit| {
                    let category = hit.category.map(|category| category.to_string());
                    [Some(hit.server), hit.grade, hit.tool, category, Some(hit.summary)]
                        .map(Option::unwrap_or_default)
                }));
                match (json, hits.is_empty()) {
                    (true, _) => print(&to_json(&hits))?,
                    (false, true) => note("nothing matches"),
                    (false, false) => print(&columns(&rows))?,
                }
                Ok(true)
            }
            Action::Show { name, format } => show(&catalog, name, format).map(|()| true),
            Action::Recheck(recheck) => recheck.run(&mut catalog),
        }
    }

    fn open(&self) -> Result<witgate_scan::Catalog> {
        let path = match &self.catalog {
            Some(path) => path.clone(),
            None => user_folder("XDG_STATE_HOME", ".local/state")?.join("witgate/catalog.db"),
        };
        let unusable = || format!("cannot use the catalogue {}", path.display());
        if matches!(self.action, Action::Add { .. }) && !path.exists() {
            std::fs::create_dir_all(folder_of(&path)).with_context(unusable)?;
            // It holds commands and URLs, which may hold secrets.
            OpenOptions::new()
                .append(true)
                .create(true)
                .mode(0o600)
                .open(&path)
                .with_context(unusable)?;
        }
        ensure!(
            path.exists(),
            "there is no catalogue at {}; `witgate catalog add` makes one",
            path.display()
        );
        witgate_scan::Catalog::open(&path).with_context(unusable)
    }
}

fn add(tally: &mut Tally<'_>, paths: &[PathBuf], targets: &Targets) -> Result<()> {
    if !paths.is_empty() {
        return import::run(import::jobs(paths), |batch| tally.store(batch));
    }
    if let Some(path) = &targets.from.tools {
        return match targets.name.clone() {
            Some(name) => tally.store(vec![import::Job::File { path: path.clone(), name }.entry()]),
            None => add(tally, std::slice::from_ref(path), targets),
        };
    }
    targets.resolve()?.iter().try_for_each(|target| tally.look_at(target, &targets.connection))
}

fn show(catalog: &witgate_scan::Catalog, name: &str, format: &Format) -> Result<()> {
    let unknown =
        || format!("the catalogue has no server called `{name}`; try `witgate catalog search`");
    let stored = catalog.get(name)?.with_context(unknown)?;
    let (record, history) =
        (Record::new(&stored.seen, Annotations::Heeded), catalog.history(&stored)?);
    if format.json {
        let history =
            history.iter().map(|(at, changes)| json!({"at": at.to_string(), "changes": changes}));
        let mut page = record.to_value();
        let more =
            [("checked_at", json!(stored.checked_at.to_string())), ("history", history.collect())];
        if let Some(page) = page.as_object_mut() {
            page.extend(more.map(|(key, value)| (key.to_owned(), value)));
        }
        return Ok(print(&to_json(&page))?);
    }
    print(&format.render(&record))?;
    print(&format!("\nLast checked at {}.\n", stored.checked_at))?;
    for (at, changes) in history.iter().filter(|_| !format.markdown) {
        print(&format!("\nChanged by {at}:\n"))?;
        changes.iter().try_for_each(|change| say(&format!("  {change}")))?;
    }
    Ok(())
}
