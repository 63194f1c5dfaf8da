//! The files in which Claude, Cursor and VS Code list their servers.

mod encoding;
mod entry;
mod launch;
mod splice;
mod wrap;

use std::path::Path;

use self::encoding::Encoding;
use self::entry::{Entry, entries};
use self::launch::Variables;
pub use self::launch::{ConfiguredServer, Launch};
use self::splice::Splices;

/// Why a file is not a client's configuration.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ConfigError {
    /// It starts as UTF-16 and does not go on so.
    #[error("it is not valid UTF-16")]
    Encoding,
    /// It is not JSON, even with comments and trailing commas.
    #[error("not JSON: {0}")]
    Syntax(String),
    /// It lists no server.
    #[error("it has no server under `mcpServers`, `servers` or `mcp.servers`")]
    NoServers,
}

/// What [`ClientConfig::wrap`] or [`ClientConfig::unwrap`] did to an entry.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Edit {
    /// It was changed.
    Done,
    /// It was as asked already.
    Needless,
    /// It was left as it is, for this reason.
    Refused(String),
}

/// A client's configuration, which is written back byte for byte wherever it was not edited.
#[derive(Clone, Debug)]
pub struct ClientConfig {
    encoding: Encoding,
    marked: bool,
    /// Always has entries.
    text: String,
}

impl ClientConfig {
    /// Reads JSON, with any comments and trailing commas, in UTF-8 or UTF-16.
    pub fn parse(bytes: &[u8]) -> Result<Self, ConfigError> {
        let (encoding, text) = Encoding::decode(bytes).ok_or(ConfigError::Encoding)?;
        let unmarked = text.strip_prefix('\u{feff}');
        let config = Self {
            encoding,
            marked: unmarked.is_some(),
            text: unmarked.unwrap_or(&text).to_owned(),
        };
        entries(&config.text)?;
        Ok(config)
    }

    /// The file, in the encoding that it had.
    pub fn to_bytes(&self) -> Vec<u8> {
        self.encoding.encode(&format!("{}{}", if self.marked { "\u{feff}" } else { "" }, self.text))
    }

    fn entries(&self) -> Vec<Entry<'_>> {
        entries(&self.text).unwrap_or_default()
    }

    /// Its servers, in order. `workspace` and `environment` fill in `${...}`.
    pub fn servers(
        &self,
        workspace: &Path,
        environment: &dyn Fn(&str) -> Option<String>,
    ) -> Vec<ConfiguredServer> {
        let server = |entry: Entry<'_>| {
            let workspace = entry.project.as_ref().map_or(workspace, Path::new);
            let launch = launch::launch(&entry, &Variables { workspace, environment });
            let disabled = entry.get("disabled").and_then(|it| it.value.as_boolean_lit());
            ConfiguredServer {
                disabled: disabled.is_some_and(|it| it.value),
                name: entry.name,
                launch,
            }
        };
        self.entries().into_iter().map(server).collect()
    }

    /// Makes each server start through `program run`. `options` gives the words for a server's
    /// name that go after `run`, or `None` to pass the server over.
    pub fn wrap(
        &mut self,
        program: &str,
        options: impl Fn(&str) -> Option<Vec<String>>,
    ) -> Result<Vec<(String, Edit)>, ConfigError> {
        self.edit(|splices, entry| {
            let options = options(&entry.name)?;
            Some(entry.check_keys().and_then(|()| {
                if !entry.is_wrapped(program) {
                    return wrap::wrap(splices, entry, program, &options).map(|()| Edit::Done);
                }
                let present = entry.args()?.into_iter().skip(1).map(|word| &*word.value);
                let present = present.take_while(|word| {
                    !["--", "--transport", "--header-env", "--upstream"].contains(word)
                });
                match present.eq(&options) {
                    true => Ok(Edit::Needless),
                    false => {
                        Err("it is wrapped already, with other options; unwrap it first".into())
                    }
                }
            }))
        })
    }

    /// Undoes [`ClientConfig::wrap`] for the servers that `wanted` picks, keeping later edits.
    /// `backups`, from the newest, only refine how the result is spelled.
    pub fn unwrap(
        &mut self,
        program: &str,
        wanted: impl Fn(&str) -> bool,
        backups: &[Self],
    ) -> Result<Vec<(String, Edit)>, ConfigError> {
        let earlier: Vec<_> = backups.iter().flat_map(Self::entries).collect();
        self.edit(|splices, entry| {
            wanted(&entry.name).then(|| {
                if !entry.is_wrapped(program) {
                    return Ok(Edit::Needless);
                }
                entry.check_keys()?;
                let earlier = earlier.iter().find(|it| {
                    (&it.name, &it.project) == (&entry.name, &entry.project)
                        && !it.is_wrapped(program)
                });
                wrap::unwrap(splices, entry, earlier).map(|()| Edit::Done)
            })
        })
    }

    fn edit(
        &mut self,
        mut change: impl FnMut(&mut Splices<'_>, &Entry<'_>) -> Option<Result<Edit, String>>,
    ) -> Result<Vec<(String, Edit)>, ConfigError> {
        let mut splices = Splices::new(&self.text);
        let edits = self.entries().into_iter().filter_map(|entry| {
            let edit = change(&mut splices, &entry)?.unwrap_or_else(Edit::Refused);
            Some((entry.name, edit))
        });
        let edits = edits.collect();
        let text = splices.finish();
        // A file that its client could no longer read must never be handed back.
        entries(&text)?;
        self.text = text;
        Ok(edits)
    }
}
