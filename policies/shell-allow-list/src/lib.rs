//! Lets through one simple command from a list, and nothing that a shell would add to it.

mod words;

use serde::Deserialize;
use witgate_guest::prelude::*;

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
struct ShellAllowList {
    /// Commands, word for word. A last word of `*` stands for any further arguments.
    allow: Vec<String>,
    /// The argument that holds the command line.
    argument: String,
    /// The other arguments that a call may have. One such as `env` could change what runs.
    other_arguments: Vec<String>,
    /// Tools that run no command, and pass unjudged.
    pass: Vec<String>,
}

impl Default for ShellAllowList {
    fn default() -> Self {
        Self {
            allow: ["pwd", "ls *", "git status *"].map(String::from).into(),
            argument: "command".into(),
            other_arguments: ["cwd", "description", "timeout"].map(String::from).into(),
            pass: Vec::new(),
        }
    }
}

/// A rule and its message. No message quotes the command, since it goes to the audit log.
#[derive(Clone, Copy)]
struct Refusal(&'static str, &'static str);

const UNPARSED: Refusal = Refusal("unparsed", "The command does not parse, or is over 16 KiB.");
const COMPOUND: Refusal =
    Refusal("compound", "Run one simple command, on one line, with no pipe, chain or comment.");
const REDIRECTION: Refusal = Refusal("redirection", "Redirection is not allowed.");
const EXPANSION: Refusal = Refusal(
    "expansion",
    "Variables and substitution are not allowed. Put `$` and backticks in single quotes.",
);
const NOT_LISTED: Refusal = Refusal("not-listed", "This command is not on the allow-list.");
const OTHER_ARGUMENT: Refusal =
    Refusal("other-argument", "The call has an argument that the policy does not know.");

/// An entry's words, and whether more may follow them.
fn entry(text: &str) -> Result<(Vec<String>, bool), Refusal> {
    let start = text.strip_suffix(" *");
    Ok((words::of(start.unwrap_or(text))?, start.is_some()))
}

impl ShellAllowList {
    fn check(&self, command: &str, call: &Call) -> Result<(), Refusal> {
        let known =
            |key: &str| key == self.argument || self.other_arguments.iter().any(|it| it == key);
        if !call.args_json().members().all(|(key, _)| known(&key)) {
            return Err(OTHER_ARGUMENT);
        }
        let words = words::of(command)?;
        let mut entries = self.allow.iter().flat_map(|text| entry(text));
        let listed =
            entries.any(|(start, open)| words == start || (open && words.starts_with(&start)));
        if listed { Ok(()) } else { Err(NOT_LISTED) }
    }
}

impl Policy for ShellAllowList {
    fn validate(&self) -> Result<()> {
        for text in &self.allow {
            // Quoted in the entry and bare in a call, such a word would compare equal and expand.
            let plain = |word: &String| !word.contains(['*', '?', '[', '{', '~']);
            if !entry(text).is_ok_and(|(words, _)| words.iter().all(plain)) {
                return Err(Error::new(format_args!(
                    "`{text}` in `allow` must be plain words, with `*` only as the last"
                )));
            }
        }
        Ok(())
    }

    fn describe(&self) -> Description {
        let rules = [UNPARSED, COMPOUND, REDIRECTION, EXPANSION, NOT_LISTED, OTHER_ARGUMENT];
        Description::new().name("shell-allow-list").rules(rules.map(|it| it.0)).reusable()
    }

    fn on_call(&self, call: &Call) -> Result<Decision> {
        if self.pass.iter().any(|tool| tool == call.tool()) {
            return Ok(Decision::allow());
        }
        Ok(match self.check(&call.arg::<String>(&self.argument)?, call) {
            Ok(()) => Decision::allow(),
            Err(Refusal(rule, message)) => Decision::deny(rule, message),
        })
    }
}

witgate_guest::export!(ShellAllowList);
