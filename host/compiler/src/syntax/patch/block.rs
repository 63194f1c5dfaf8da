//! Splices YAML lists and maps that are written by indentation.

use super::{Addition, Item, Node, Round, spell};
use crate::diagnostics::Span;

impl Round<'_> {
    /// Where an item's key or dash is.
    fn head(&self, item: &Item<'_>) -> Option<usize> {
        match item.key {
            Some(key) => Some(key.start),
            None => Some(self.line_start(item.start) + self.lead(item.start).rfind("- ")?),
        }
    }

    /// The end of an item's last line. Comments after that belong to what follows.
    fn block_end(&self, item: &Item<'_>) -> Option<usize> {
        let column = self.lead(self.head(item)?).len();
        let mut end = self.line_end(self.flow_end(item.node).unwrap_or(0).max(item.start));
        let mut at = end;
        for line in self.from(end + 1).split('\n') {
            at += line.len() + 1;
            let content = line.trim_start();
            let indent = line.len() - content.len();
            if content.is_empty() || content.starts_with('#') {
                continue;
            }
            // A member's list may stand at the member's own indentation.
            if indent < column
                || indent == column && !(item.key.is_some() && content.starts_with("- "))
            {
                break;
            }
            end = at.min(self.text.len());
        }
        Some(end)
    }

    pub(super) fn add_block(&mut self, items: &[Item<'_>], added: &[Addition<'_>]) -> Option<()> {
        let last = items.iter().max_by_key(|item| item.start)?;
        let (end, column) = (self.block_end(last)?, self.lead(self.head(last)?).len());
        self.splices.push((end..end, spell::block(added, column)));
        Some(())
    }

    /// Turns the `{}` or `[]` of a block map's member into lines.
    pub(super) fn unfold(&mut self, node: &Node, key: &Span, added: &[Addition<'_>]) -> Option<()> {
        let (lead, end) = (self.lead(node.span.start), self.flow_end(node)?);
        let start = node.span.start - (lead.len() - lead.trim_end().len());
        let (line_end, column) = (self.line_end(end), self.lead(key.start).len() + 2);
        self.splices.push((start..end, String::new()));
        self.splices.push((line_end..line_end, spell::block(added, column)));
        Some(())
    }

    pub(super) fn remove_block(
        &mut self,
        items: &[Item<'_>],
        index: usize,
        key: Option<&Span>,
    ) -> Option<()> {
        let item = items.get(index)?;
        let (head, end) = (self.head(item)?, self.block_end(item)?);
        // A member that a merge key brought is written at its anchor, above this map.
        if key.is_some_and(|key| head < key.start) {
            return None;
        }
        if items.len() == 1 {
            let colon = self.token(key?.end) + 1;
            self.splices
                .push((colon..colon, if item.key.is_some() { " {}" } else { " []" }.into()));
        }
        let start = match self.lead(head).trim() {
            "" => self.line_start(head).saturating_sub(1),
            _ => head,
        };
        self.splices.push((start..end, String::new()));
        Some(())
    }
}
