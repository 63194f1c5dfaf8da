//! `witgate pin`.

use std::fs::File;
use std::io::ErrorKind;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use witgate_gateway::{Lock, PinChange};
use witgate_scan::{Annotations, Tool, ToolList};

use super::target::{Target, Targets, refused};
use super::terminal::{complain, confirm, count, say};
use crate::files;

#[derive(clap::Args)]
pub struct Pin {
    /// The lock file, which is made if it is missing
    #[arg(long, value_name = "FILE")]
    lock: PathBuf,
    #[command(flatten)]
    targets: Targets,
    /// Only show the difference, and fail if there is one
    #[arg(long)]
    check: bool,
}

impl Pin {
    pub fn run(&self) -> Result<bool> {
        // A lock that cannot be read is reported before any server starts.
        self.read()?;
        let targets = self.targets.resolve()?;
        let failures = targets.iter().filter_map(|target| self.pin(target).err());
        Ok(failures.inspect(complain).count() == 0)
    }

    fn read(&self) -> Result<Lock> {
        let place = self.lock.display();
        match std::fs::read(&self.lock) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Lock::default()),
            bytes => Lock::parse(&bytes.with_context(|| format!("cannot read {place}"))?)
                .with_context(|| place.to_string()),
        }
    }

    fn pin(&self, target: &Target) -> Result<()> {
        let (name, place) = (&target.name, self.lock.display());
        let tools = target.observe(&self.targets.connection)?.tools.ok_or_else(|| refused(name))?;
        let mut lock = self.read()?;
        let known = lock.has_server(name);
        let changes = lock.pin(name, tools.definitions()).with_context(|| name.clone())?;
        let listed = count(tools.definitions().len(), "tool");
        if known && changes.is_empty() {
            return Ok(say(&format!("{name}: {listed}, as pinned"))?);
        }
        show(&changes, &tools)?;
        let differences = count(changes.len(), "difference");
        ensure!(!self.check, "{name}: {differences} from {place}");
        let agreed = self.targets.yes || confirm(&format!("Accept {differences} for {name}?"));
        ensure!(agreed, "{name}: nothing was pinned; answer yes, or pass --yes");

        // What was shown is what is pinned, into the file as it is now: another `pin` may have
        // changed it meanwhile. The folder is locked because the file is replaced.
        let unwritable = || format!("cannot write {place}");
        let folder = File::open(files::folder_of(&self.lock)).with_context(unwritable)?;
        folder.lock().with_context(unwritable)?;
        let mut lock = self.read()?;
        lock.pin(name, tools.definitions())?;
        files::replace(&self.lock, lock.to_text().as_bytes()).with_context(unwritable)?;
        Ok(say(&format!("{name}: pinned {listed} in {place}"))?)
    }
}

/// Nothing is cut short, since the user vouches for all of it.
fn show(changes: &[PinChange], tools: &ToolList) -> std::io::Result<()> {
    let rated = tools.rate(Annotations::Heeded);
    for change in changes {
        let Some(Tool { category, signals, .. }) =
            rated.iter().find(|tool| tool.name == change.tool)
        else {
            say(&format!("- {} (gone)", change.tool))?;
            continue;
        };
        let (sign, state) = if change.pinned { ('~', "changed") } else { ('+', "new") };
        say(&format!("{sign} {} ({state}, {category})", change.tool))?;
        for field in &change.fields {
            for (sign, value) in [('-', &field.before), ('+', &field.after)] {
                value
                    .iter()
                    .try_for_each(|value| say(&format!("    {sign} {}: {value}", field.path)))?;
            }
        }
        for signal in signals.iter().filter(|signal| signal.kind.is_poison()) {
            say(&format!("    ! {}: {}", signal.kind.label(), signal.evidence))?;
        }
    }
    Ok(())
}
