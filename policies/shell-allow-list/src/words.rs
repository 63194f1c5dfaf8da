//! The words of one simple command, as the program would get them.

use rable::{Node, NodeKind};

use crate::{COMPOUND, EXPANSION, REDIRECTION, Refusal, UNPARSED};

const LONGEST: usize = 16 << 10;
const BLANK: [char; 2] = [' ', '\t'];

pub(crate) fn of(line: &str) -> Result<Vec<String>, Refusal> {
    let line = line.trim_end_matches('\n');
    if line.len() > LONGEST {
        return Err(UNPARSED);
    }
    if line.contains(|it: char| it.is_control() && it != '\t') {
        return Err(COMPOUND);
    }
    let nodes = rable::parse(line, false).map_err(|_| UNPARSED)?;
    let words = match nodes.as_slice() {
        [Node { kind: NodeKind::Command { assignments, words, redirects }, .. }] => {
            match (assignments.is_empty(), redirects.is_empty()) {
                (false, _) => return Err(EXPANSION),
                (_, false) => return Err(REDIRECTION),
                _ => words,
            }
        }
        [] => return Err(UNPARSED),
        _ => return Err(COMPOUND),
    };
    // The words must account for the whole line, so that nothing rests on what the parser dropped.
    let (mut rest, mut plain) = (line, Vec::new());
    for word in words {
        let NodeKind::Word { value, .. } = &word.kind else { return Err(EXPANSION) };
        plain.push(unquote(value)?);
        rest = rest.trim_start_matches(BLANK).strip_prefix(value).ok_or(EXPANSION)?;
        if !rest.is_empty() && !rest.starts_with(BLANK) {
            return Err(COMPOUND);
        }
    }
    if rest.trim_matches(BLANK).is_empty() { Ok(plain) } else { Err(COMPOUND) }
}

/// Removes a word's quotes, and refuses whatever a shell would still act on.
fn unquote(word: &str) -> Result<String, Refusal> {
    let (mut plain, mut quote) = (String::new(), None);
    let mut characters = word.chars();
    while let Some(character) = characters.next() {
        match (quote, character) {
            (Some(open), _) if open == character => quote = None,
            (Some('\''), _) => plain.push(character),
            (_, '$' | '`') => return Err(EXPANSION),
            (_, '\\') => {
                let escaped = characters.next().ok_or(UNPARSED)?;
                if quote.is_some() && !"$`\"\\".contains(escaped) {
                    plain.push('\\');
                }
                plain.push(escaped);
            }
            (None, '\'' | '"') => quote = Some(character),
            (None, '<' | '>' | '(' | ')' | '|' | '&' | ';' | ' ' | '\t') => return Err(EXPANSION),
            _ => plain.push(character),
        }
    }
    if quote.is_none() { Ok(plain) } else { Err(UNPARSED) }
}
