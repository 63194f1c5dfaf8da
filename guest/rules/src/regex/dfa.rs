//! Walks a table of transitions, one step for each byte.

use super::{Search, before, is_word};
use crate::tables::Dfa;

const DEAD: u16 = 0;

impl Dfa {
    pub(super) fn is_match(&self, text: &[u8]) -> bool {
        let mut state = self.start(None);
        for byte in text {
            state = self.step(state, Some(byte));
            if state <= self.last_match {
                return state != DEAD;
            }
        }
        self.matched(self.step(state, None))
    }

    /// The leftmost match from `from` on. With no reverse automaton, it is taken to start there.
    pub(super) fn find(&self, reverse: Option<&Self>, text: &[u8], from: usize) -> Search {
        let (mut state, mut at, mut end) = (self.start(before(text, from)), from, None);
        while state != DEAD && at <= text.len() {
            state = self.step(state, text.get(at));
            if self.matched(state) {
                end = Some(at);
            }
            at += 1;
        }
        let start = |end| reverse.and_then(|reverse| reverse.rewind(text, from, end));
        Search { found: end.map(|end| start(end).unwrap_or(from)..end), read: at - from }
    }

    /// The earliest start, from `from` on, of a match that ends at `end`.
    fn rewind(&self, text: &[u8], from: usize, end: usize) -> Option<usize> {
        let (mut state, mut start) = (self.start(text.get(end)), None);
        for at in (from..=end).rev() {
            state = self.step(state, before(text, at));
            match state {
                DEAD => break,
                _ if self.matched(state) => start = Some(at),
                _ => {}
            }
        }
        start
    }

    fn start(&self, behind: Option<&u8>) -> u16 {
        let [nothing, line, word, other] = self.starts;
        match behind {
            None => nothing,
            Some(b'\n') => line,
            _ if is_word(behind) => word,
            _ => other,
        }
    }

    #[inline]
    fn step(&self, state: u16, byte: Option<&u8>) -> u16 {
        let columns = usize::from(self.columns);
        let class = byte.and_then(|byte| self.classes.get(usize::from(*byte)));
        let column = class.map_or_else(|| columns.wrapping_sub(1), |class| usize::from(*class));
        let cell = usize::from(state).wrapping_mul(columns).wrapping_add(column);
        self.next.get(cell).copied().unwrap_or(DEAD)
    }

    fn matched(&self, state: u16) -> bool {
        state != DEAD && state <= self.last_match
    }
}
