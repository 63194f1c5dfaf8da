//! Finds the verbs of which a description makes the tool the subject.

use super::Finding;
use super::lexicon::{Form, Trait, Usage, Verb, Word, join_phrases};
use super::object::{self, Setting};

/// What a tool does is said early; the rest is arguments and examples.
const MOST_WORDS: usize = 400;

/// A description cut into sentences, in lower case.
pub(super) struct Description<'a> {
    words: Vec<Word<'a>>,
}

/// A verb with the tool as its subject.
pub(super) struct Action<'a, 'b> {
    pub verb: Verb,
    pub object: &'a [Word<'b>],
    text: &'b str,
}

impl Action<'_, '_> {
    pub fn finding(&self, setting: Setting, place: &str) -> Finding {
        let category = object::category(self.verb, self.object, setting);
        Finding::new(category, format!("the description {place} `{}`", self.text))
    }
}

impl<'a> Description<'a> {
    pub fn new(lower: &'a str) -> Self {
        let mut words = Vec::with_capacity((lower.len() / 4).min(MOST_WORDS));
        let mut rest = lower;
        while let Some(first) = rest.chars().next().filter(|_| words.len() < MOST_WORDS) {
            let in_word = |character: char| character.is_alphanumeric() || character == '_';
            let length = match first {
                _ if in_word(first) => rest.find(|character| !in_word(character)),
                // Labels, markup and quoted identifiers are not prose.
                '[' => closed(rest, ']'),
                '<' => closed(rest, '>'),
                '`' => closed(rest, '`'),
                '{' => closed(rest, '}'),
                _ => Some(first.len_utf8()),
            };
            let (text, after) = rest.split_at(length.unwrap_or(rest.len()));
            let spaced = after.is_empty() || after.starts_with(char::is_whitespace);
            let mark = match first {
                _ if in_word(first) => Some(text),
                '.' | '!' | '?' | ';' if spaced => Some("."),
                '\n' if ends_sentence(after) => Some("."),
                '-' | '—' | '–' | '|' if spaced || first == '—' => Some(":"),
                '&' | '+' => Some("and"),
                ',' | '/' | ':' | '(' | ')' => Some(text),
                _ => None,
            };
            if first == ':' && words.last().is_some_and(|word: &Word<'_>| word.among(SECTIONS)) {
                words.pop();
                break;
            }
            words.extend(mark.map(Word::new));
            rest = after;
        }
        join_phrases(&mut words);
        Self { words }
    }

    pub fn words(&self) -> &[Word<'a>] {
        &self.words
    }

    fn sentences(&self) -> impl Iterator<Item = &[Word<'a>]> {
        let sentences = self.words.split(|word| word.text == ".");
        sentences.filter(|sentence| sentence.iter().any(|word| word.text.len() > 1))
    }

    /// The sentence that says what the tool does: the first, unless that is only a title.
    pub fn opening(&self) -> &[Word<'a>] {
        self.sentences().nth(self.titles()).unwrap_or_default()
    }

    fn titles(&self) -> usize {
        let mut sentences = self.sentences();
        let Some(first) = sentences.next().filter(|first| leading(first).is_none()) else {
            return 0;
        };
        let verb = sentences.next().and_then(|second| second.get(leading(second)?)?.verb);
        // In `Frobnicate a widget. Returns its id.` the second sentence is not what the tool does.
        let advice = first.first().is_some_and(|word| word.among(&["use", "call"]));
        usize::from(verb.is_some_and(|verb| verb.form == Form::Third && verb.mutates() || advice))
    }

    /// The opening sentence's leading verb, then the verbs that are joined to it.
    pub fn main_actions(&self) -> Vec<Action<'_, 'a>> {
        let opening = self.opening();
        leading(opening).map_or_else(Vec::new, |at| actions(opening, at))
    }

    /// What later sentences say that the tool does. An imperative there is advice to the agent.
    pub fn later_actions(&self) -> impl Iterator<Item = Action<'_, 'a>> {
        self.sentences().skip(self.titles() + 1).flat_map(|sentence| {
            let states = |&at: &usize| {
                let (before, from) = sentence.split_at(at);
                let third = from.first().and_then(|word| word.verb);
                third.is_some_and(|verb| verb.form == Form::Third)
                    && !before.iter().any(|word| word.among(&[":", "the", "a", "for"]))
                    || before.iter().any(|word| word.among(&["will", "also"]))
                        && !before.iter().any(|word| word.among(&["you", "can", "use"]))
            };
            leading(sentence).filter(states).map_or_else(Vec::new, |at| actions(sentence, at))
        })
    }

    /// Whether `wanted` occurs with no negation shortly before it.
    pub fn affirms(&self, wanted: &[&str]) -> bool {
        self.sentences().any(|sentence| {
            let mut plain = sentence.iter().take_while(|word| !word.among(NEGATIONS));
            plain.any(|word| word.among(wanted))
        })
    }
}

const SECTIONS: &[&str] = &["args", "arguments", "parameters", "params", "example", "examples"];
const NEGATIONS: &[&str] = &["not", "never", "no", "without", "doesn", "don", "unless", "non"];

/// The length of a short bracketed span, or of the bracket alone.
fn closed(text: &str, close: char) -> Option<usize> {
    let end = text.char_indices().skip(1).take(60).find(|&(_, character)| character == close);
    Some(end.map_or(1, |(at, _)| at + 1))
}

/// A line break inside a paragraph is only wrapping.
fn ends_sentence(after: &str) -> bool {
    !after.trim_start_matches([' ', '\t', '\r']).starts_with(char::is_alphabetic)
}

/// Where the sentence's own verb is, past `this tool will`, adverbs and a label with a colon.
fn leading(sentence: &[Word<'_>]) -> Option<usize> {
    let label = sentence.iter().take(6).position(|word| word.among(&[":", ")"]));
    let from = |start: usize| {
        let mut before = "";
        for (index, word) in sentence.iter().enumerate().skip(start) {
            let next = sentence.get(index + 1);
            let introduces = word.among(&["call", "invoke"])
                && next.is_some_and(|it| {
                    it.among(&["this", "first", "once", "to", "for"]) || it.is(Trait::Aside)
                })
                || word.among(&["allows", "enables", "allow"]);
            let can_lead = |verb: Verb| match verb.form {
                Form::Gerund => matches!(before, "for" | "allows" | "enables"),
                _ => verb.usage == Usage::Always || !matches!(before, "the" | "a" | "an"),
            };
            if !introduces && word.verb.is_some_and(can_lead) && !is_modifier(word, next) {
                return Some(index);
            }
            let skipped = word.is(Trait::Filler) || word.text.ends_with("ly") || introduces;
            if !skipped && !word.among(&[":", ","]) {
                return None;
            }
            before = word.text;
        }
        None
    };
    match (from(0), label.and_then(|label| from(label + 1))) {
        // `Orders: list the open ones` has a label; `Search: find by name` loses nothing by it.
        (Some(first), Some(second)) if is_rare(sentence.get(first)) => Some(second),
        (first, second) => first.or(second),
    }
}

fn is_rare(word: Option<&Word<'_>>) -> bool {
    word.and_then(|word| word.verb).is_some_and(|verb| verb.usage == Usage::Rarely)
}

/// Whether a word that may be a noun opens a noun phrase, as in `log entries of a job`.
fn is_modifier(word: &Word<'_>, next: Option<&Word<'_>>) -> bool {
    let Some(verb) = word.verb.filter(|verb| verb.mutates() && verb.usage < Usage::Always) else {
        return false;
    };
    let noun_follows = next.is_none_or(|next| {
        next.among(&["of", "history", "status", "details", "info", "statistics", "summary"])
            || verb.form == Form::Third && next.among(&["for", "in", "by", "with", "from"])
    });
    noun_follows && (verb.usage == Usage::Rarely || next.is_some_and(|next| next.text == "of"))
        || word.among(&["new", "complete", "open"]) && next.is_some_and(|it| it.is(Trait::Info))
}

/// The verb at `at`, and each verb that `and`, `or` or a comma joins to it.
fn actions<'a, 'b>(sentence: &'a [Word<'b>], at: usize) -> Vec<Action<'a, 'b>> {
    let mut found: Vec<Action<'_, '_>> = Vec::new();
    let (mut joined, mut chained, mut nested, mut purpose) = (true, true, false, false);
    let mut nouns = false;
    let manages = sentence.get(at).and_then(|word| word.verb);
    let manages = manages.is_some_and(|verb| matches!(verb.stem, "manage" | "handle" | "perform"));
    for (index, word) in sentence.iter().enumerate().skip(at) {
        let rest = sentence.get(index + 1..).unwrap_or_default();
        let next = rest.first();
        match word.text {
            "and" | "or" | "then" => joined = true,
            // In a list of nouns, such as `with keys, dispatch status`, a comma joins no verb.
            "," | "/" => {
                let object = rest.get(1).is_some_and(|word| word.is(Trait::Determiner));
                let verbs_follow = found.first().is_some_and(|first| first.verb.mutates());
                joined = chained || object || verbs_follow;
                nouns |= !joined;
            }
            ":" | "(" if manages => (joined, chained) = (true, true),
            "(" | ")" => nested = word.text == "(",
            ":" => nested = true,
            _ if nested => {}
            _ if word.is(Trait::Aside) && !found.is_empty() => break,
            text if joined && word.verb.is_none() && (text.ends_with("ly") || text == "also") => {}
            _ => {
                let pronoun = next.is_some_and(|next| next.among(&["it", "them"]));
                let acts = |verb: &Verb| {
                    let Some(first) = found.first() else { return true };
                    let parallel = verb.form == first.verb.form || manages;
                    let determined = next.is_some_and(|next| next.is(Trait::Determiner));
                    // In `gets creates and deletes` only an object tells verbs from plurals.
                    let pure = verb.usage == Usage::Always
                        && !nouns
                        && (verb.form == Form::Base || next.is_some());
                    let listed = chained && (verb.usage >= Usage::Mostly || manages);
                    joined && parallel && (pronoun || !purpose && (listed || determined || pure))
                };
                let verb = word.verb.filter(acts);
                found.extend(verb.map(|verb| Action {
                    verb,
                    object: object::object(rest),
                    text: word.text,
                }));
                // What follows `to find` or `for finding` is what the caller may go on to do.
                purpose |= word.among(&["to", "for"])
                    && next.and_then(|next| next.verb).is_some_and(|verb| {
                        verb.form == Form::Gerund || word.text == "to" && verb.form == Form::Base
                    });
                (joined, chained) = (false, verb.is_some() || chained && manages);
            }
        }
    }
    found
}
