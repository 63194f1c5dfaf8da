//! Settles a verb's meaning by its object: `send a message` writes, `send a payment` pays.

use super::lexicon::{Sense, Trait, Verb, Word};
use crate::Category::{self, Destructive, Execute, Financial, Read, Write};

/// What the whole tool is about, for verbs whose own object does not settle them.
#[derive(Clone, Copy, Default)]
pub(super) struct Setting {
    /// Wallets, markets or prices are mentioned.
    pub finance: bool,
    /// A destination is mentioned, so what the tool produces may be kept.
    pub keeps: bool,
    /// Code or commands are mentioned.
    pub code: bool,
    /// The description opens by saying that the tool only reads.
    pub read_only: bool,
    /// The name says no more than `query`, which a database takes to include changes.
    pub queries: bool,
    /// Dragging is mentioned, so `drop` is a gesture.
    pub drags: bool,
}

const PREPOSITIONS: &[&str] = &[
    "for", "from", "to", "in", "into", "on", "onto", "of", "by", "with", "via", "using", "at",
    "as", "against", "through", "between", "across", "and", "or",
];

/// Verbs that bring their object about.
const EFFECTS: &[&str] = &[
    "create",
    "make",
    "send",
    "submit",
    "place",
    "execute",
    "process",
    "initiate",
    "issue",
    "request",
    "confirm",
    "approve",
    "authorize",
    "capture",
    "complete",
    "finalize",
    "perform",
    "schedule",
    "post",
    "broadcast",
    "sign",
    "open",
    "new",
    "accept",
    "release",
    "claim",
    "move",
    "start",
    "trigger",
];

/// Verbs with little meaning of their own, as in `perform a search`.
const LIGHT: &[&str] = &["perform", "conduct", "run", "execute", "make", "build", "create"];

/// The noun phrase at the start of `rest`.
pub(super) fn object<'a, 'b>(rest: &'a [Word<'b>]) -> &'a [Word<'b>] {
    // In `create and send an invoice` the object is shared.
    let rest = match rest {
        [and, verb, rest @ ..] if and.among(&["and", "or"]) && verb.verb.is_some() => rest,
        _ => rest,
    };
    let ends = |word: &Word<'_>| {
        word.among(PREPOSITIONS)
            || word.is(Trait::Aside)
            || !word.text.starts_with(char::is_alphanumeric)
    };
    rest.split(ends).next().unwrap_or_default()
}

/// Whether the verb and object amount to a read, as `run a search` does.
pub(super) fn is_light_read(verb: Verb, object: &[Word<'_>], setting: Setting) -> bool {
    let reads = |word: &Word<'_>| word.is(Trait::Info);
    let limited = setting.read_only || object.iter().any(|word| word.text == "read");
    let runs_code = !limited && object.iter().any(|word| word.is(Trait::Code));
    match verb.stem {
        "create" | "make" | "build" => !setting.keeps && object.last().is_some_and(reads),
        "run" | "execute" => !runs_code && !object.iter().any(|word| word.text == "tests"),
        "combine" => !setting.keeps,
        stem => LIGHT.contains(&stem) && !runs_code,
    }
}

/// The category of `verb` when it acts on `object`.
pub(super) fn category(verb: Verb, object: &[Word<'_>], setting: Setting) -> Category {
    let has = |wanted| object.iter().any(|word| word.is(wanted));
    let mentions = |texts: &[&str]| object.iter().any(|word| word.among(texts));
    let head_is = |wanted| object.last().is_some_and(|word| word.is(wanted));
    let pays = head_is(Trait::Money) || head_is(Trait::Deal) && setting.finance;
    if EFFECTS.contains(&verb.stem) && (pays || verb.stem == "place" && head_is(Trait::Deal)) {
        return Financial;
    }
    match (verb.stem, verb.sense) {
        ("evaluate", _) if has(Trait::Code) || object.is_empty() && setting.code => Execute,
        ("resolve", _) if has(Trait::Ticket) => Write,
        ("watch" | "answer", _) if head_is(Trait::Ticket) => Write,
        ("report" | "track" | "give" | "provide", _) if head_is(Trait::Filing) => Write,
        ("format" | "sort" | "group" | "transform" | "translate" | "rewrite", _)
            if has(Trait::Canvas) =>
        {
            Write
        }
        ("select", _) if !has(Trait::Info) && !mentions(&["rows", "records"]) => Write,
        ("load", _) if !has(Trait::Info) && !has(Trait::Ticket) => Write,
        ("open", _) if mentions(&["url", "app", "application", "browser", "terminal"]) => Execute,
        ("perform" | "conduct", _) if has(Trait::Info) && !has(Trait::Code) => Read,
        ("run" | "execute", _) if setting.read_only && mentions(QUERIES) => Read,
        ("send", _) if mentions(&["command", "commands", "keys", "keystrokes"]) => Execute,
        ("drop", _) if setting.drags => Write,
        ("transfer", _) if has(Trait::Ticket) && !pays => Write,
        ("transfer", _) if !setting.finance && !has(Trait::Deal) && !object.is_empty() => Write,
        ("exchange", _) if setting.finance => Financial,
        ("swap" | "mint" | "order" | "bridge" | "wire" | "tip" | "settle", _)
            if !setting.finance && !has(Trait::Money) =>
        {
            Write
        }
        ("checkout", _) if setting.finance => Financial,
        ("empty" | "format", _) if mentions(&["trash", "disk", "drive", "partition"]) => {
            Destructive
        }
        ("take", _) if has(Trait::Info) && !setting.keeps => Read,
        (
            "take" | "dump" | "generate" | "export" | "draw" | "optimize" | "optimise" | "prepare"
            | "compose",
            _,
        ) if !head_is(Trait::Info) => Write,
        (_, Sense::Produce) if setting.keeps => Write,
        (_, Sense::Produce) => Read,
        (_, Sense::Is(category)) => category,
    }
}

const QUERIES: &[&str] = &["query", "queries", "sql", "select", "cypher", "statement"];
