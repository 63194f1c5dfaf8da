//! Splices lists and maps that are written in brackets, in JSON and YAML alike.

use super::{Addition, Item, Node, Round, Value, items, spell};

impl Round<'_> {
    /// The next place that is neither white space nor in a comment.
    pub(super) fn token(&self, mut at: usize) -> usize {
        loop {
            let rest = self.from(at).trim_start();
            at = self.text.len() - rest.len();
            at = match rest.strip_prefix("/*").and_then(|comment| comment.find("*/")) {
                Some(end) => at + end + 4,
                None if rest.starts_with("//") || rest.starts_with('#') => self.line_end(at),
                None => return at,
            };
        }
    }

    /// Just past the comma that follows `at`, if one does.
    fn comma(&self, at: usize) -> Option<usize> {
        Some(self.token(at)).filter(|at| self.from(*at).starts_with(',')).map(|at| at + 1)
    }

    /// Where a scalar, an alias or a bracketed node ends.
    pub(super) fn flow_end(&self, node: &Node) -> Option<usize> {
        let nested = matches!(node.value, Value::Map(_) | Value::List(_));
        if self.json || !nested || self.from(node.span.start).starts_with('*') {
            return Some(node.span.end);
        }
        let last = match items(node).last() {
            _ if !self.is_flow(node) => return None,
            Some(last) => self.flow_end(last.node)?,
            None => node.span.start + 1,
        };
        let close = self.token(self.comma(last).unwrap_or(last));
        self.from(close).starts_with(['}', ']']).then_some(close + 1)
    }

    pub(super) fn add_flow(
        &mut self,
        node: &Node,
        items: &[Item<'_>],
        added: &[Addition<'_>],
    ) -> Option<()> {
        let spelled = Vec::from_iter(added.iter().map(|it| spell::flow_item(it, self.json)));
        let Some(last) = items.last() else {
            let (at, lead) = (node.span.start + 1, self.lead(node.span.start));
            let indent = lead.strip_suffix(lead.trim_start())?;
            let text = if spelled.len() > 1 && !indent.is_empty() {
                let inner =
                    format!("\n{indent}{}", if indent.contains('\t') { "\t" } else { "  " });
                format!("{inner}{}\n{indent}", spelled.join(&format!(",{inner}")))
            } else {
                spelled.join(", ")
            };
            self.splices.push((at..at, text));
            return Some(());
        };
        let (end, indent) = (self.flow_end(last.node)?, self.lead(last.start));
        let comma = self.comma(end);
        let line_end = self.line_end(comma.unwrap_or(end));
        let own_lines =
            indent.trim().is_empty() && self.token(line_end) + 1 == self.flow_end(node)?;
        if !own_lines {
            self.splices.push((end..end, format!(", {}", spelled.join(", "))));
            return Some(());
        }
        let lines = format!("\n{indent}{}", spelled.join(&format!(",\n{indent}")));
        self.splices.extend(comma.is_none().then(|| (end..end, ",".into())));
        self.splices.push((line_end..line_end, lines + comma.map_or("", |_| ",")));
        Some(())
    }

    pub(super) fn remove_flow(&mut self, items: &[Item<'_>], index: usize) -> Option<()> {
        let item = items.get(index)?;
        let end = self.flow_end(item.node)?;
        let comma = self.comma(end);
        let mut span = item.start..comma.unwrap_or(end);
        let after = self.from(span.end);
        let blank = after.len() - after.trim_start_matches([' ', '\t']).len();
        let lead = self.lead(item.start);
        if lead.trim().is_empty() && self.from(span.end + blank).starts_with('\n') {
            span = self.line_start(item.start)..span.end + blank + 1;
        } else if comma.is_some() {
            span.end += blank;
        } else {
            span.start -= lead.len() - lead.trim_end().len();
        }
        if let (None, Some(before)) = (comma, index.checked_sub(1).and_then(|it| items.get(it))) {
            let comma = self.comma(self.flow_end(before.node)?)?;
            self.splices.push((comma - 1..comma, String::new()));
        }
        self.splices.push((span, String::new()));
        Some(())
    }
}
