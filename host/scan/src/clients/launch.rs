//! How a client would start or reach a server, with its variables filled in.

use std::path::{Path, PathBuf};

use super::entry::Entry;

/// One server of a client's configuration.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ConfiguredServer {
    /// Its key in the file.
    pub name: String,
    /// Whether the file switches it off.
    pub disabled: bool,
    /// How to reach it, or in words why that cannot be told.
    pub launch: Result<Launch, String>,
}

/// How to reach a server.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Launch {
    /// Over the standard streams of a child.
    Command {
        /// The program and its arguments.
        words: Vec<String>,
        /// Added to the environment.
        env: Vec<(String, String)>,
        /// The working folder, if not the caller's.
        cwd: Option<PathBuf>,
    },
    /// Over HTTP.
    Url {
        /// Its address.
        url: String,
        /// Sent with each request.
        headers: Vec<(String, String)>,
        /// Whether it speaks the old HTTP+SSE transport, if that is said.
        sse: Option<bool>,
    },
}

/// What `${...}` stands for.
pub(super) struct Variables<'a> {
    pub workspace: &'a Path,
    pub environment: &'a dyn Fn(&str) -> Option<String>,
}

impl Variables<'_> {
    fn expand(&self, text: &str) -> Result<String, String> {
        let (mut out, mut rest) = (String::new(), text);
        while let Some((plain, tail)) = rest.split_once("${")
            && let Some((name, tail)) = tail.split_once('}')
        {
            out += plain;
            out += &self.value(name).ok_or_else(|| match name.strip_prefix("input:") {
                Some(_) => format!("it needs `${{{name}}}`, which only the client can ask for"),
                None => format!("it needs `${{{name}}}`, which is not set"),
            })?;
            rest = tail;
        }
        Ok(out + rest)
    }

    fn value(&self, name: &str) -> Option<String> {
        let environment = self.environment;
        match name {
            "workspaceFolder" | "workspaceRoot" => self.workspace.to_str().map(str::to_owned),
            "workspaceFolderBasename" => self.workspace.file_name()?.to_str().map(str::to_owned),
            "userHome" => environment("HOME"),
            "/" | "pathSeparator" => Some(std::path::MAIN_SEPARATOR.to_string()),
            _ => match name.split_once(":-") {
                Some((name, default)) => {
                    environment(name).filter(|value| !value.is_empty()).or(Some(default.to_owned()))
                }
                None => environment(name.strip_prefix("env:").unwrap_or(name)),
            },
        }
    }

    fn pairs(&self, entry: &Entry<'_>, key: &str) -> Result<Vec<(String, String)>, String> {
        entry
            .pairs(key)?
            .into_iter()
            .map(|(name, value)| Ok((name, self.expand(&value)?)))
            .collect()
    }

    fn path(&self, entry: &Entry<'_>, key: &str) -> Result<Option<PathBuf>, String> {
        entry.text(key).map(|path| Ok(self.workspace.join(self.expand(path)?))).transpose()
    }
}

pub(super) fn launch(entry: &Entry<'_>, variables: &Variables<'_>) -> Result<Launch, String> {
    entry.check_keys()?;
    if let Some(url) = entry.url().and_then(|url| url.value.as_string_lit()) {
        let (url, headers) = (variables.expand(&url.value)?, variables.pairs(entry, "headers")?);
        return Ok(Launch::Url { url, headers, sse: entry.sse() });
    }
    let command = entry.text("command").ok_or("it has neither a command nor a URL")?;
    let words = [command].into_iter().chain(entry.args()?.into_iter().map(|arg| &*arg.value));
    let words = words.map(|word| variables.expand(word)).collect::<Result<_, _>>()?;
    let mut env =
        variables.path(entry, "envFile")?.map_or(Ok(Vec::new()), |file| env_file(&file))?;
    env.extend(variables.pairs(entry, "env")?);
    Ok(Launch::Command { words, env, cwd: variables.path(entry, "cwd")? })
}

fn env_file(file: &Path) -> Result<Vec<(String, String)>, String> {
    let text = std::fs::read_to_string(file);
    let text = text.map_err(|error| format!("cannot read {}: {error}", file.display()))?;
    let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim);
    let pairs = lines.filter(|line| !line.starts_with('#')).filter_map(|line| {
        let (name, value) = line.strip_prefix("export ").unwrap_or(line).split_once('=')?;
        let value = value.trim();
        let unquoted = |quote| value.strip_prefix(quote)?.strip_suffix(quote);
        Some((name.trim().to_owned(), unquoted('"').or(unquoted('\'')).unwrap_or(value).to_owned()))
    });
    Ok(pairs.collect())
}
