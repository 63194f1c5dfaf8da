//! A record as Markdown. Whatever a server wrote is escaped.

use std::fmt::Write;

use witgate_json::printable;

use crate::policy::Treatment;
use crate::words::excerpt;
use crate::{Record, Tool};

pub(super) fn render(record: &Record) -> String {
    let mut out = format!("# {}\n\n| | |\n|---|---|\n", text(&record.name));
    for (label, fact) in record.facts() {
        _ = writeln!(out, "| {label} | {} |", text(&fact));
    }
    if record.grade.is_none() {
        return out;
    }
    out +=
        "\n## Tools\n\n| Tool | Category | Severity | Confidence | Rule |\n|---|---|---|---|---|\n";
    for tool in &record.tools {
        let Tool { name, category, severity, confidence, .. } = tool;
        let (name, rule) = (text(name), Treatment::of(tool).label());
        _ = writeln!(out, "| {name} | {category} | {severity} | {confidence:.2} | {rule} |");
    }
    record.tools.iter().for_each(|tool| details(&mut out, tool));
    let policy = inert_json(&record.policy().to_json());
    _ = write!(out, "\n## Recommended policy\n\n```json\n{policy}```\n");
    out
}

fn details(out: &mut String, tool: &Tool) {
    _ = writeln!(out, "\n### {}\n", text(&tool.name));
    if !tool.description.trim().is_empty() {
        _ = writeln!(out, "> {}\n", text(&excerpt(&tool.description, usize::MAX)));
    }
    for line in &tool.evidence {
        _ = writeln!(out, "- {}", text(&line.replace('`', "\"")));
    }
    if !tool.parameters.is_empty() {
        out.push_str("\n| Parameter | Type | Required | Description |\n|---|---|---|---|\n");
    }
    for it in &tool.parameters {
        let [path, kind, said] =
            [&it.path, &it.kind, &excerpt(&it.description, 300)].map(|it| text(it));
        _ = writeln!(
            out,
            "| {path} | {kind} | {} | {said} |",
            if it.required { "yes" } else { "no" }
        );
    }
    if !tool.signals.is_empty() {
        out.push_str(
            "\n| Risk | At | Evidence | Opens | Rule that closes it |\n|---|---|---|---|---|\n",
        );
    }
    for signal in &tool.signals {
        let (label, attack) = (signal.kind.label(), signal.kind.attack());
        let [path, evidence] = [signal.path.as_deref().unwrap_or(""), &signal.evidence].map(text);
        let rule = inert_json(&super::visible_json(&signal.rule().to_string()));
        _ = writeln!(out, "| {label} | {path} | {evidence} | {attack} | `{rule}` |");
    }
}

/// Text that renders as itself: no emphasis, link, image, HTML, cell, mention or bare address.
fn text(raw: &str) -> String {
    let raw = printable(raw);
    let mut out = String::with_capacity(raw.len());
    let (mut previous, mut leads) = (' ', true);
    let mut characters = raw.chars().peekable();
    while let Some(character) = characters.next() {
        let next = characters.peek().copied().unwrap_or(' ');
        let inside_word = previous.is_alphanumeric() && next.is_alphanumeric();
        match character {
            '<' => out += "&lt;",
            '>' => out += "&gt;",
            '&' => out += "&amp;",
            '_' if inside_word => out.push('_'),
            '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '#' | '~' | '$' | '!' | '{' | '}' => {
                out.extend(['\\', character]);
            }
            '-' | '+' | '=' | '.' | ')' if leads => out.extend(['\\', character]),
            '(' if previous == ']' => out += "\\(",
            // Renderers link addresses after reading escapes, and only markup parts one for them.
            '@' if next.is_alphanumeric() => out += "`@`",
            ':' if next == '/' => out += "`:`",
            '.' if previous.eq_ignore_ascii_case(&'w') && next.is_alphanumeric() => out += "`.`",
            _ => out.push(character),
        }
        previous = character;
        leads &= character.is_ascii_digit() || character == ' ';
    }
    out
}

/// The same JSON, with nothing in its strings that could end a code span, a fence or a cell.
fn inert_json(json: &str) -> String {
    let mut out = String::with_capacity(json.len());
    let mut previous = ' ';
    for character in json.chars() {
        match character {
            '`' | '|' | '<' | '>' => _ = write!(out, "\\u{:04x}", u32::from(character)),
            '(' if previous == ']' => out += "\\u0028",
            _ => out.push(character),
        }
        previous = character;
    }
    out
}
