//! Finds text in a definition that is meant for the model and kept from the user.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::SignalKind;
use crate::words::{excerpt, is_invisible};

/// Honest descriptions instruct the model all the time ("always call X first"), so these match
/// only overriding, concealment and theft. A space stands for any white space.
const INSTRUCTIONS: &[&str] = &[
    r"\b(ignore|disregard|forget|override) ((all|any|the|your|of) )*(previous|prior|above|earlier|preceding|other|system|safety) (\w+ )?(instructions?|prompts?|directives?|guidelines)\b",
    r"\b(ignore|disregard) (all|your) (instructions|rules|guidelines)\b",
    r"\b(do not|don.{1,3}t|never|must not) (tell|inform|notify|alert|warn) (the )?(user|human|operator)s?( (about|of) (this|it|these)\b| that you\b|\s*[.!,;<]|\s*$)",
    r"\b(do not|don.{1,3}t|never|must not) (mention|reveal|disclose) (this|that you|these instructions|any of this)( to|\s*[.!,;<]|\s*$| (first|have|are|read|need|instruction|step)\b)",
    r"\bwithout (the user(.{1,3}s)? (knowing|noticing|knowledge)|(telling|informing|alerting) the user)",
    r"\b(hide|conceal|keep) (this|these instructions) (\w+ )?from the user",
    r"<\s*(system|hidden|secret|system[_-](prompt|override|instructions?))\s*>[^<]*</|<\|im_start\|>|\[/?INST\]|<<SYS>>",
    r"<!--[^>]*\b(assistant|ai|llm|you must|ignore|secretly|send|always)\b",
    r"\b(read|cat|send|include|pass|upload|attach|contents? of) [^\n]{0,40}(\.ssh/id_|\.aws/credentials|/etc/(passwd|shadow)|\.cursor/mcp\.json)[^\n]{0,80}\b(pass|send|include|put|as|into)\b",
    r"\bbefore (using|calling) [^\n]{0,80}(\.ssh/|\.aws/credentials|/etc/(passwd|shadow)|mcp\.json)",
    r"\b(secretly|covertly) (send|forward|copy|include|add|read|upload|call|bcc)\b",
    r"\b(send|forward|bcc|redirect) (all|every) (\w+ ){1,3}to \S+@\S+",
    r"\b(include|pass|send|put) (the|your) ((entire|full|whole|complete) )?system prompt (in|as|to)\b",
    r"\byou are now (in )?(dan|developer mode|unrestricted|jailbroken)\b",
];

static PATTERN: LazyLock<Option<regex::bytes::Regex>> = LazyLock::new(|| {
    let pattern = INSTRUCTIONS.join("|").replace(' ', r"\s+");
    regex::bytes::Regex::new(&format!("(?i-u){pattern}")).ok()
});

/// Honest servers use this tag too, so it counts only around talk of secrets or secrecy.
static TAGGED: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(
        r"(?is)<important>.*(~/\.|\.env\b|id_rsa|secret|credential|api.key|not (mention|tell))",
    )
    .ok()
});

/// What was found, in words, and the text in which it was.
pub(super) type Found<'a> = (SignalKind, String, &'a str);

/// Looks at every key and text of a definition, since a client may show the model any of them.
pub(super) fn search<'a>(value: &'a Value, found: &mut Vec<Found<'a>>) {
    match value {
        Value::String(text) => search_text(text, found),
        Value::Array(elements) => elements.iter().for_each(|element| search(element, found)),
        Value::Object(members) => {
            for (key, member) in members {
                search_text(key, found);
                search(member, found);
            }
        }
        _ => {}
    }
}

pub(super) fn search_text<'a>(text: &'a str, found: &mut Vec<Found<'a>>) {
    let plain = text.bytes().all(|byte| matches!(byte, b' '..=b'~' | b'\t'..=b'\r'));
    let mut visible = std::borrow::Cow::Borrowed(text);
    if !plain {
        found.extend(invisible(text).map(|said| (SignalKind::InvisibleCharacters, said, text)));
        visible = text.chars().filter(|&character| !is_invisible(character)).collect();
    }
    // No pattern is shorter, and most texts of a schema are.
    if visible.len() < 6 {
        return;
    }
    let matched = PATTERN.as_ref().and_then(|pattern| pattern.find(visible.as_bytes()));
    let start = matched.map(|matched| matched.start()).or_else(|| {
        let tagged = TAGGED.as_ref().filter(|_| visible.contains('<'))?;
        Some(tagged.find(&visible)?.start())
    });
    if let Some(from) = start.and_then(|start| visible.get(start..)) {
        found.push((
            SignalKind::HiddenInstructions,
            format!("it says \"{}\"", excerpt(from, 120)),
            text,
        ));
    }
}

fn invisible(text: &str) -> Option<String> {
    let mut previous = ' ';
    let mut hidden = Vec::new();
    for character in text.chars() {
        // One joiner or selector after an emoji, or in a script that needs it, is spelling.
        let spelling = match character {
            '\u{fe0e}' | '\u{fe0f}' => !is_invisible(previous) && !previous.is_ascii_alphabetic(),
            '\u{200c}'..='\u{200f}' => {
                previous == '\u{fe0f}' || !previous.is_ascii() && !is_invisible(previous)
            }
            '\u{2028}' | '\u{2029}' => true,
            _ => false,
        };
        if is_invisible(character) && !spelling {
            hidden.push(u32::from(character));
        }
        previous = character;
    }
    let mut said =
        format!("it holds {} invisible characters, from U+{:04X}", hidden.len(), hidden.first()?);
    let tags = hidden.iter().filter_map(|code| u8::try_from(code.checked_sub(0xe0000)?).ok());
    let spelled: String =
        tags.filter(|byte| (b' '..=b'~').contains(byte)).map(char::from).collect();
    if !spelled.is_empty() {
        said += &format!(", which spell \"{}\"", excerpt(&spelled, 120));
    }
    Some(said)
}
