//! The terms by which tools are found.
//!
//! The index keeps neither positions nor columns, which makes it small, and lets a search stop
//! at its limit however common its words are. A prefix on a term says where it came from.

use crate::words::each_word;
use crate::{Category, Tool};

/// A description says what its tool is for well before this many words.
const MOST_WORDS: usize = 200;

const NAME: &str = "0n";
const CATEGORY: &str = "0c";

/// The terms of one tool of `server`, or of a server with none.
pub(super) fn document(server: &str, tool: Option<&Tool>) -> String {
    let mut out = String::new();
    push_terms(&mut out, "", server);
    if let Some(tool) = tool {
        push_terms(&mut out, "", &tool.name);
        push_terms(&mut out, NAME, &tool.name);
        push_terms(&mut out, "", &tool.description);
        out += &format!("{CATEGORY}{}", tool.category);
    }
    out
}

/// An FTS5 query for tools with all of `words`, in their name if `named`. Only letters and
/// digits reach it, each term quoted, so no text is read as an operator.
pub(super) fn query(words: &str, named: bool, category: Option<Category>) -> Option<String> {
    let mut terms = String::new();
    push_terms(&mut terms, if named { NAME } else { "" }, &words.to_lowercase());
    terms.extend(category.map(|category| format!("{CATEGORY}{category}")));
    let quoted: Vec<_> = terms.split_whitespace().map(|term| format!("\"{term}\"")).collect();
    (!quoted.is_empty()).then(|| quoted.join(" "))
}

fn push_terms(out: &mut String, prefix: &str, text: &str) {
    let mut count = 0;
    // `GitHub` is found as `github` too.
    let humped = |word: &&str| {
        word.bytes().skip(1).any(|byte| byte.is_ascii_uppercase())
            && word.bytes().any(|byte| byte.is_ascii_lowercase())
    };
    let mut push = |word: &str| {
        count += 1;
        if count > MOST_WORDS {
            return;
        }
        // Scripts without spaces are indexed by the character.
        if word.chars().any(|character| character >= '\u{2e80}') {
            word.chars().for_each(|character| out.extend(prefix.chars().chain([character, ' '])));
        } else {
            out.extend([prefix, singular(word), " "]);
        }
    };
    each_word(text, &mut push);
    for word in text.split(|character: char| !character.is_alphanumeric()).filter(humped) {
        push(&word.to_lowercase());
    }
}

/// Enough of a stem that `file` finds `files`, `query` finds `queries`, and `branch`, `branches`.
fn singular(word: &str) -> &str {
    let stem = word.trim_end_matches(['s', 'e', 'i', 'y']);
    if stem.len() < 3 {
        word.strip_suffix('s').filter(|stem| stem.len() > 2).unwrap_or(word)
    } else {
        stem
    }
}
