//! Looks words up in `vocabulary.txt`, allowing for inflection and prefixes.

use std::collections::HashMap;
use std::sync::LazyLock;

use foldhash::fast::FixedState;

use crate::Category;

/// What a verb says before its object is known.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Sense {
    Is(Category),
    /// Makes something, which is a read if it is only handed back.
    Produce,
}

/// How often a word is a verb, rather than a noun.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Usage {
    Rarely,
    Mostly,
    Always,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Form {
    Base,
    /// `deletes`, which may as well be a plural.
    Third,
    /// `deleting`.
    Gerund,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Verb {
    pub stem: &'static str,
    pub sense: Sense,
    pub usage: Usage,
    pub form: Form,
}

impl Verb {
    pub fn mutates(self) -> bool {
        matches!(self.sense, Sense::Is(category) if category.mutates())
    }
}

/// The sections of the vocabulary that hold no verbs.
#[derive(Clone, Copy)]
pub(super) enum Trait {
    Info,
    Money,
    Deal,
    Finance,
    Code,
    Ticket,
    Canvas,
    Filing,
    Filler,
    Aside,
    Determiner,
}

const TRAITS: [&str; 11] = [
    "info",
    "money",
    "deal",
    "finance",
    "code",
    "ticket",
    "canvas",
    "filing",
    "filler",
    "aside",
    "determiner",
];

/// A word or a punctuation mark, with what is known of it.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Word<'a> {
    pub text: &'a str,
    pub verb: Option<Verb>,
    traits: u16,
}

impl<'a> Word<'a> {
    /// `text` is in lower case.
    pub fn new(text: &'a str) -> Self {
        match LEXICON.get(text) {
            Some(&known) => known,
            None => Self { text, verb: prefixed(text), traits: 0 },
        }
    }

    pub fn is(&self, wanted: Trait) -> bool {
        self.traits & (1 << wanted as u16) != 0
    }

    pub fn among(&self, texts: &[&str]) -> bool {
        texts.contains(&self.text)
    }
}

/// Reads each phrasal verb, such as `look up`, as the one word that means the same.
pub(super) fn join_phrases(words: &mut Vec<Word<'_>>) {
    words.dedup_by(|particle, word| {
        let stem = word.verb.map_or(word.text, |verb| verb.stem);
        let meaning = match (stem, particle.text) {
            ("look", "up") => "lookup",
            ("set" | "sign" | "back" | "backs", "up") => "setup",
            ("spin" | "spins" | "bring" | "brings", "up") => "launch",
            ("clean", "up") => "cleanup",
            ("top" | "tops", "up") | ("cash", "out") => "topup",
            ("check" | "log" | "sign" | "clock" | "opt", "in" | "out") => "checkin",
            ("roll" | "rolls", "back") => "rollback",
            ("shut" | "shuts", "down") => "shutdown",
            ("tear" | "tears", "down") => "teardown",
            ("break" | "breaks" | "drill", "down") | ("dry", "run") => "analyze",
            ("block" | "blocks", "until") => "wait",
            // Labels, not actions.
            ("start", "here") | ("stage" | "step", "1" | "2" | "3" | "4") => "first",
            ("check" | "tick", "off") => "mark",
            ("kick", "off") => "launch",
            ("cherry", "pick" | "picks") => "cherrypick",
            ("read", "only") => "readonly",
            _ => return false,
        };
        let form = word.verb.map_or(Form::Base, |verb| verb.form);
        *word = Word::new(meaning);
        word.verb = word.verb.map(|verb| Verb { form, ..verb });
        true
    });
}

/// `unstar` and `rerun` change something, whatever `star` and `run` are elsewhere.
fn prefixed(text: &str) -> Option<Verb> {
    let (undoes, rest) = match text.strip_prefix("un") {
        Some(rest) => (true, rest),
        None => (false, text.strip_prefix("re")?),
    };
    let verb = LEXICON.get(rest)?.verb.filter(|verb| verb.form != Form::Gerund)?;
    let sense = match verb.sense {
        _ if undoes && rest == "read" => return None,
        _ if undoes => Sense::Is(Category::Write),
        sense => sense,
    };
    Some(Verb { sense, usage: Usage::Always, ..verb })
}

static LEXICON: LazyLock<HashMap<&'static str, Word<'static>, FixedState>> = LazyLock::new(|| {
    let mut lexicon = HashMap::<_, Word<'_>, _>::default();
    let mut verbs = Vec::new();
    let mut section = "";
    for line in include_str!("vocabulary.txt").lines().filter(|line| !line.starts_with('#')) {
        if let Some(heading) = line.strip_prefix('[') {
            section = heading.trim_end_matches(']');
            continue;
        }
        for text in line.split_whitespace() {
            let word = lexicon.entry(text).or_insert(Word { text, ..Word::default() });
            if let Some(bit) = TRAITS.iter().position(|&name| name == section) {
                word.traits |= 1 << bit;
            } else if let Some((sense, usage)) = verb_section(section) {
                word.verb = Some(Verb { stem: text, sense, usage, form: Form::Base });
                verbs.extend(word.verb);
            }
        }
    }
    for verb in verbs {
        for (text, form) in inflections(verb.stem) {
            // Built once, and needed until the process ends.
            let text: &str = text.leak();
            let word = lexicon.entry(text).or_insert(Word { text, ..Word::default() });
            word.verb.get_or_insert(Verb { form, ..verb });
        }
    }
    lexicon
});

fn verb_section(heading: &str) -> Option<(Sense, Usage)> {
    let (sense, usage) = heading.split_once(' ')?;
    let sense = sense.parse().map_or(Sense::Produce, Sense::Is);
    let usage = match usage {
        "verb" => Usage::Always,
        "mostly" => Usage::Mostly,
        _ => Usage::Rarely,
    };
    Some((sense, usage))
}

/// Spellings that are not words do no harm here, so this errs toward too many.
fn inflections(stem: &str) -> Vec<(String, Form)> {
    let third = match stem.strip_suffix('y') {
        Some(root) if !root.ends_with(['a', 'e', 'o', 'u']) => format!("{root}ies"),
        _ if stem.ends_with(['s', 'x', 'z', 'h', 'o']) => format!("{stem}es"),
        _ => format!("{stem}s"),
    };
    let doubled = stem.chars().chain(stem.chars().last()).collect::<String>();
    let gerunds = [stem.strip_suffix('e').unwrap_or(stem), &doubled];
    let gerunds = gerunds.map(|root| (format!("{root}ing"), Form::Gerund));
    // `news` is not what a tool that makes new things does.
    [(third, Form::Third)].into_iter().filter(|_| stem != "new").chain(gerunds).collect()
}
