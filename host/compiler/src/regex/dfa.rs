//! Copies a regex-automata DFA into the guest's smaller table.

use std::collections::HashMap;

use regex_automata::dfa::{Automaton, StartKind, dense};
use regex_automata::nfa::thompson::NFA;
use regex_automata::util::primitives::StateID;
use regex_automata::util::start;
use regex_automata::{Anchored, MatchKind};

use super::Purpose;
use crate::tables::Dfa;

/// The most memory that one DFA, or the work of building it, may take.
const DFA_BYTES: usize = 1 << 20;

/// `None` if it would be too large. Either way its cost is added to `spent`.
pub(super) fn build(nfa: &NFA, purpose: Purpose, spent: &mut usize) -> Option<Dfa> {
    // Going backwards from the end of a match, the longest way back is where it started.
    let (kind, start_kind, anchored) = if nfa.is_reverse() {
        (MatchKind::All, StartKind::Anchored, Anchored::Yes)
    } else {
        (MatchKind::LeftmostFirst, StartKind::Unanchored, Anchored::No)
    };
    let config = dense::Config::new()
        .match_kind(kind)
        .start_kind(start_kind)
        .accelerate(false)
        .dfa_size_limit(Some(DFA_BYTES))
        .determinize_size_limit(Some(DFA_BYTES));
    let dfa = dense::Builder::new().configure(config).build_from_nfa(nfa);
    *spent += dfa.as_ref().map_or(DFA_BYTES, dense::DFA::memory_usage);
    let dfa = dfa.ok()?;

    let classes: Vec<u8> = (0..=u8::MAX).map(|byte| dfa.byte_classes().get(byte)).collect();
    let mut samples: Vec<u8> = (0..=u8::MAX).collect();
    samples.dedup_by_key(|byte| dfa.byte_classes().get(*byte));
    let row = |state: StateID| {
        let steps = samples.iter().map(|byte| dfa.next_state(state, *byte));
        // A test ends at its first match, so what follows one is left out.
        let ends = purpose == Purpose::Test && dfa.is_match_state(state);
        let steps = steps.chain([dfa.next_eoi_state(state)]);
        steps.map(|next| if ends { StateID::ZERO } else { next }).collect::<Vec<_>>()
    };
    let start =
        |behind| dfa.start_state(&start::Config::new().anchored(anchored).look_behind(behind));
    let [nothing, line, word, other] = [None, Some(b'\n'), Some(b'a'), Some(b' ')].map(start);
    let starts = [nothing.ok()?, line.ok()?, word.ok()?, other.ok()?];

    let mut rows = HashMap::new();
    let mut pending = Vec::from(starts);
    pending.push(StateID::ZERO);
    while let Some(state) = pending.pop() {
        rows.entry(state).or_insert_with(|| {
            row(state).into_iter().inspect(|next| pending.push(*next)).collect::<Vec<_>>()
        });
    }
    let mut rows: Vec<_> = rows.into_iter().collect();
    rows.sort_by_key(|(state, _)| {
        (!dfa.is_dead_state(*state), !dfa.is_match_state(*state), *state)
    });
    let numbers: HashMap<_, _> = rows.iter().map(|(state, _)| *state).zip(0..=u16::MAX).collect();
    let number = |state: &StateID| numbers.get(state).copied();
    let [nothing, line, word, other] = starts.each_ref().map(number);
    Some(Dfa {
        classes,
        columns: u16::try_from(samples.len() + 1).ok()?,
        next: rows.iter().flat_map(|(_, row)| row).map(number).collect::<Option<_>>()?,
        last_match: rows.iter().filter(|(state, _)| dfa.is_match_state(*state)).count() as u16,
        starts: [nothing?, line?, word?, other?],
    })
}
