//! Edits to JSON with comments that leave every other byte as it was.

use std::fmt::Write;
use std::ops::Range;

use jsonc_parser::ast::ObjectProp;
use jsonc_parser::common::Ranged;

/// Replacements in one text. They must not overlap.
pub(super) struct Splices<'a> {
    text: &'a str,
    edits: Vec<(Range<usize>, String)>,
}

impl<'a> Splices<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, edits: Vec::new() }
    }

    pub fn slice(&self, range: Range<usize>) -> &'a str {
        self.text.get(range).unwrap_or_default()
    }

    /// A node as it was written.
    pub fn raw(&self, node: &impl Ranged) -> &'a str {
        self.slice(node.start()..node.end())
    }

    pub fn splice(&mut self, range: Range<usize>, new: impl Into<String>) {
        self.edits.push((range, new.into()));
    }

    pub fn replace(&mut self, node: &impl Ranged, new: impl Into<String>) {
        self.splice(node.start()..node.end(), new);
    }

    /// The line break and indentation before `at`, if nothing else is before it on its line.
    pub fn line_start(&self, at: usize) -> Option<&'a str> {
        let before = self.slice(0..at).trim_end_matches([' ', '\t']).strip_suffix('\n')?;
        Some(self.slice(before.strip_suffix('\r').unwrap_or(before).len()..at))
    }

    /// Adds a member after `anchor`, laid out as that is.
    pub fn add_after(&mut self, anchor: &ObjectProp<'_>, member: &str) {
        let space = self.line_start(anchor.start()).unwrap_or(" ");
        self.splice(anchor.end()..anchor.end(), format!(",{space}{member}"));
    }

    /// Undoes [`Splices::add_after`], wherever among `members` the member has moved to since.
    pub fn remove(&mut self, members: &[ObjectProp<'_>], member: &ObjectProp<'_>) {
        let previous = members.iter().take_while(|it| it.start() < member.start()).last();
        match previous.and_then(|previous| self.comma_after(previous.end())) {
            Some(comma) if self.slice(comma + 1..member.start()).trim().is_empty() => {
                self.splice(comma..member.end(), "");
            }
            comma => {
                self.replace(member, "");
                if let Some(comma) = self.comma_after(member.end()).or(comma) {
                    self.splice(comma..comma + 1, "");
                }
            }
        }
    }

    /// Where the next token is, if it is a comma.
    pub fn comma_after(&self, at: usize) -> Option<usize> {
        let mut rest = self.text.get(at..)?.trim_start();
        while let Some(end) = [("//", "\n"), ("/*", "*/")]
            .into_iter()
            .find_map(|(open, close)| rest.strip_prefix(open)?.split_once(close))
        {
            rest = end.1.trim_start();
        }
        rest.starts_with(',').then_some(self.text.len() - rest.len())
    }

    pub fn finish(mut self) -> String {
        self.edits.sort_by_key(|(range, _)| (range.start, range.end));
        let (mut out, mut at) = (String::new(), 0);
        for (range, new) in &self.edits {
            out.extend([self.slice(at..range.start), new]);
            at = range.end;
        }
        out + self.slice(at..self.text.len())
    }
}

/// A JSON string in ASCII, which every encoding of the file can hold.
pub(super) fn literal(text: &str) -> String {
    let mut out = String::new();
    for unit in witgate_json::quote(text).encode_utf16() {
        match u8::try_from(unit) {
            Ok(byte) if byte.is_ascii() => out.push(char::from(byte)),
            _ => _ = write!(out, "\\u{unit:04x}"),
        }
    }
    out
}
