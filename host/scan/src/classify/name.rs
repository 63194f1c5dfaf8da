//! Finds the verbs in a tool's name, and tells them from nouns spelled alike.

use super::Finding;
use super::lexicon::{Form, Sense, Trait, Usage, Verb, Word};
use super::object::{self, Setting};
use crate::Category;

/// Verbs that names run together with their object, as in `deleteuser`.
const GLUED: [&str; 8] = ["get", "list", "create", "update", "delete", "remove", "send", "execute"];

/// Parts each word that the lexicon lacks and that starts with a common verb.
pub(super) fn unglue(words: &[String]) -> Vec<Word<'_>> {
    let mut parted = Vec::with_capacity(words.len());
    for text in words {
        let word = Word::new(text);
        let glued = GLUED.iter().find_map(|verb| Some((verb, text.strip_prefix(verb)?)));
        match glued {
            Some((verb, rest)) if word.verb.is_none() && rest.len() > 3 => {
                parted.extend([Word::new(verb), Word::new(rest)]);
            }
            _ => parted.push(word),
        }
    }
    parted
}

/// What the name says. `lead` is the category of the description's leading verb, and that verb.
pub(super) fn findings(
    name: &[Word<'_>],
    lead: Option<(Category, Verb)>,
    setting: Setting,
) -> Vec<Finding> {
    let described_as_read = lead.is_some_and(|(category, _)| category == Category::Read);
    let reports = name.len() > 1
        && name.last().is_some_and(|word| {
            word.is(Trait::Info) && !word.among(&["query", "queries", "search", "check", "checks"])
        });
    // Any tool may say what it returns.
    let only_returns = lead.is_some_and(|(_, verb)| verb.stem == "return");
    let mut found: Vec<Finding> = Vec::new();
    let mut doubtful = None;
    let mut previous_was_verb = false;
    for (index, word) in name.iter().enumerate() {
        let before = index.checked_sub(1).and_then(|index| name.get(index));
        let joined = before.is_some_and(|word| word.among(&["and", "or", "then"]));
        let chained = joined && previous_was_verb;
        previous_was_verb &= word.among(&["and", "or", "then"]);
        let Some(verb) = word.verb else { continue };
        if verb.form != Form::Base && !(index == 0 && verb.usage == Usage::Always) {
            continue;
        }
        let (earlier, later) = name.split_at(index);
        let later = later.get(1..).unwrap_or_default();
        let acted_on = if later.is_empty() { earlier } else { object::object(later) };
        let category = object::category(verb, acted_on, setting);
        let echoed = lead.is_some_and(|(_, lead)| lead.stem == verb.stem);
        let agreed = echoed || lead.is_some_and(|(lead, _)| lead == category);
        let pure = verb.usage == Usage::Always;

        let is_verb = if chained || joined && verb.usage >= Usage::Mostly && !reports {
            true
        } else if let Some(head) = found.first() {
            // After a verb comes its object. Only a word that cannot be a noun overrules that,
            // unless the first verb was itself a noun, as in `search_index_reset`.
            let governed = head.category != Category::Read || head.strong && !later.is_empty();
            match (category.mutates(), governed) {
                (false, _) => false,
                (true, true) => {
                    (echoed || pure && head.category.mutates()) && category > head.category
                }
                (true, false) => {
                    echoed || !described_as_read && (pure || agreed && verb.usage > Usage::Rarely)
                }
            }
        } else if !category.mutates() {
            verb.usage >= Usage::Mostly || echoed
        } else if pure {
            !(described_as_read && reports) || only_returns || category >= Category::Destructive
        } else {
            let governs_later = later.iter().any(|word| stands_out(word, lead));
            match verb.usage {
                _ if echoed => true,
                _ if governs_later || before.is_some_and(|word| word.among(&["by", "of"])) => false,
                _ if is_command(word) && (index == 0 || only_returns) => true,
                Usage::Mostly if reports && is_noun(word) => false,
                Usage::Mostly if index > 0 && !later.is_empty() && lead.is_some() => {
                    agreed || lead.is_some_and(|(lead, _)| category < lead)
                }
                Usage::Mostly if described_as_read => index == 0 && !reports && !is_noun(word),
                Usage::Mostly => true,
                _ => agreed,
            }
        };
        let finding = || {
            let mut finding =
                Finding::new(category, format!("the name has the verb `{}`", word.text));
            finding.strong = pure || index == 0 && verb.usage == Usage::Mostly;
            finding
        };
        if is_verb {
            found.push(finding());
            previous_was_verb = true;
        } else if lead.is_none() && !reports && (index == 0 || later.is_empty()) {
            doubtful = doubtful.into_iter().chain([finding()]).max_by_key(|it| it.category);
        }
    }
    if found.is_empty() {
        found.extend(doubtful);
    }
    found
}

/// Whether a later word has the better claim to be the verb, as in `pull_request_read`.
fn stands_out(word: &Word<'_>, lead: Option<(Category, Verb)>) -> bool {
    let Some(verb) = word.verb.filter(|verb| verb.form == Form::Base) else { return false };
    lead.is_some_and(|(category, lead)| {
        lead.stem == verb.stem || verb.usage >= Usage::Mostly && verb.sense == Sense::Is(category)
    })
}

/// Words that are nouns only after another word, as in `result_set`.
fn is_command(word: &Word<'_>) -> bool {
    word.among(&[
        "set", "mark", "make", "clear", "reset", "close", "start", "stop", "drop", "flush",
    ])
}

/// Leading words that often name the thing read, as in `commit_files` or `open_orders`.
fn is_noun(word: &Word<'_>) -> bool {
    word.among(&[
        "build",
        "commit",
        "open",
        "new",
        "process",
        "call",
        "type",
        "block",
        "pull",
        "store",
        "place",
        "train",
        "control",
        "change",
        "share",
        "stage",
        "swap",
        "stake",
        "duplicate",
        "fork",
        "exchange",
    ])
}
