//! The audit log: a JSON line for each decision, refused message and swap. It holds no argument values.

use std::fmt::Write as _;
use std::fs::{self, File};
use std::io::{self, Seek, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::Context;
use jiff::Timestamp;
use jiff::fmt::temporal::DateTimePrinter;
use parking_lot::Mutex;
use witgate_json::{Value, push_quoted};
use witgate_runtime::{Call, Refusal, digest};

use crate::console::Feed;
use crate::{Config, Limits};

/// Agents choose names and keys, so a line keeps only this much of them.
const TEXT_LIMIT: usize = 512;
const KEY_LIMIT: usize = 128;
const KEY_COUNT_LIMIT: usize = 64;

/// Several processes may share one file: each line is one append, and rotation takes a lock.
pub(crate) struct Audit {
    open: Option<Mutex<Open>>,
    limits: Limits,
    /// The decisions that the console shows, if there is one.
    pub(crate) feed: Option<Feed>,
}

struct Open {
    path: PathBuf,
    file: File,
    /// When the path was last seen to lead to `file`.
    confirmed: Instant,
    /// A write failed, and may have left half a line.
    torn: bool,
    /// The bytes written since the size was last looked at.
    unmeasured: u64,
}

/// One line, being built.
pub(crate) struct Line(String);

impl Line {
    pub(crate) fn new(event: &str) -> Self {
        let mut text = String::with_capacity(640);
        text.push_str(r#"{"v":1,"time":""#);
        let _ =
            DateTimePrinter::new().precision(Some(3)).print_timestamp(&Timestamp::now(), &mut text);
        text.extend([r#"","event":""#, event, "\""]);
        Self(text)
    }

    /// A line about a call, with the verdict and the rule behind it.
    pub(crate) fn of_call(
        event: &str,
        call: &Call,
        verdict: &str,
        refusal: Option<&Refusal>,
    ) -> Self {
        let mut line = Self::new(event)
            .text("server", call.caller().server())
            .text("grant", call.caller().grant())
            .maybe("session", call.caller().session())
            .text("tool", call.tool())
            .raw("argument_keys", "[");
        for (index, (key, _)) in
            Value::trusted(call.args()).members().take(KEY_COUNT_LIMIT).enumerate()
        {
            line.0.push_str(if index == 0 { "" } else { "," });
            push_quoted(&mut line.0, clip(&key, KEY_LIMIT));
        }
        line.0.push(']');
        let policy = refusal.and_then(Refusal::policy);
        line.text("arguments_digest", &digest(call.args().as_bytes()))
            .text("verdict", verdict)
            .maybe("rule", refusal.map(Refusal::rule))
            .maybe("policy", policy.map(|policy| policy.name()))
            .maybe("policy_digest", policy.map(|policy| policy.digest()))
    }

    #[inline]
    pub(crate) fn raw(mut self, key: &str, json: &str) -> Self {
        [",\"", key, "\":", json].into_iter().for_each(|part| self.0.push_str(part));
        self
    }

    #[inline]
    pub(crate) fn text(mut self, key: &str, value: &str) -> Self {
        self = self.raw(key, "");
        push_quoted(&mut self.0, clip(value, TEXT_LIMIT));
        self
    }

    pub(crate) fn maybe(self, key: &str, value: Option<&str>) -> Self {
        match value {
            Some(value) => self.text(key, value),
            None => self,
        }
    }

    pub(crate) fn json(mut self, key: &str, value: impl std::fmt::Display) -> Self {
        let _ = write!(self.0, ",\"{key}\":{value}");
        self
    }
}

impl Audit {
    pub(crate) fn open(config: &Config) -> anyhow::Result<Self> {
        let feed = config.admin.as_ref().map(|_| Feed::default());
        let path = match &config.audit {
            Some(path) if path == Path::new("off") => {
                return Ok(Self { open: None, limits: config.limits, feed });
            }
            Some(path) => config.base.join(path),
            None => {
                PathBuf::from(witgate_ledger::default_location()?).with_file_name("audit.jsonl")
            }
        };
        let file = append_to(&path).with_context(|| {
            format!("cannot open the audit log {}; name another file, or `off`", path.display())
        })?;
        let open =
            Open { path, file, confirmed: Instant::now(), torn: false, unmeasured: u64::MAX / 2 };
        Ok(Self { open: Some(Mutex::new(open)), limits: config.limits, feed })
    }

    pub(crate) fn is_on(&self) -> bool {
        self.open.is_some()
    }

    /// Returns once the system has the line, so that killing the gateway cannot lose it.
    pub(crate) fn write(&self, Line(mut text): Line) -> io::Result<()> {
        let Some(open) = &self.open else { return Ok(()) };
        text.push_str("}\n");
        let mut open = open.lock();
        if open.confirmed.elapsed() > Duration::from_secs(1) {
            open.follow()?;
        }
        if std::mem::replace(&mut open.torn, true) {
            text.insert(0, '\n');
        }
        open.file.write_all(text.as_bytes())?;
        open.torn = false;
        open.unmeasured += text.len() as u64;
        // Others append too, so the size has to be asked for, but not after every line.
        if open.unmeasured < self.limits.audit_bytes / 1024 {
            return Ok(());
        }
        open.unmeasured = 0;
        if open.file.stream_position().is_ok_and(|size| size >= self.limits.audit_bytes) {
            // The line is written, and the next one tries again.
            let _ = open.rotate(self.limits.audit_files);
        }
        Ok(())
    }

    /// Writes a decision. Its reason may quote arguments, so only the console is given that.
    pub(crate) fn decision(&self, line: Line, refusal: Option<&Refusal>) -> io::Result<()> {
        let shown = self.feed.as_ref().map(|feed| (feed, format!("{}}}", line.0)));
        self.write(line)?;
        shown.inspect(|(feed, line)| feed.add(line, refusal.map(Refusal::message)));
        Ok(())
    }

    /// Writes a line on which no call depends.
    pub(crate) fn note(&self, line: Line) {
        if let Err(error) = self.write(line) {
            tracing::error!("cannot write the audit log: {error}");
        }
    }
}

impl Open {
    fn is_at_path(&self) -> io::Result<bool> {
        let ours = self.file.metadata()?;
        Ok(fs::metadata(&self.path)
            .is_ok_and(|there| (there.dev(), there.ino()) == (ours.dev(), ours.ino())))
    }

    /// Reopens the path if another process moved or removed the file.
    fn follow(&mut self) -> io::Result<()> {
        if !self.is_at_path()? {
            self.file = append_to(&self.path)?;
        }
        self.confirmed = Instant::now();
        Ok(())
    }

    fn rotate(&mut self, keep: u32) -> io::Result<()> {
        // A link such as /dev/stderr is not ours to move.
        if fs::symlink_metadata(&self.path).is_ok_and(|there| !there.is_file()) {
            return Ok(());
        }
        let numbered = |number: u32| match number {
            0 => self.path.clone(),
            number => self.path.with_added_extension(number.to_string()),
        };
        self.file.lock()?;
        let moved = self.is_at_path().and_then(|ours| {
            let present =
                (0..keep).take_while(|number| ours && numbered(*number).exists()).count() as u32;
            (0..present)
                .rev()
                .try_for_each(|number| fs::rename(numbered(number), numbered(number + 1)))
        });
        self.file.unlock()?;
        moved.and_then(|()| self.follow())
    }
}

fn append_to(path: &Path) -> io::Result<File> {
    if let Some(folder) = path.parent().filter(|folder| !folder.as_os_str().is_empty()) {
        std::os::unix::fs::DirBuilderExt::mode(&mut fs::DirBuilder::new(), 0o700)
            .recursive(true)
            .create(folder)?;
    }
    File::options().append(true).create(true).mode(0o600).open(path)
}

fn clip(text: &str, limit: usize) -> &str {
    text.get(..text.floor_char_boundary(limit)).unwrap_or_default()
}
