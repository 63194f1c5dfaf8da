//! Copies a regex-automata NFA into the guest's table.

use regex_automata::nfa::thompson::{self, NFA, Transition};
use regex_automata::util::look;
use regex_automata::util::primitives::StateID;

use crate::tables::{Look, State};

/// The NFA's states, after one that leads to its start.
pub(super) fn flatten(nfa: &NFA) -> Vec<State> {
    let start = State::Fork(vec![id(&nfa.start_anchored())]);
    [start].into_iter().chain(nfa.states().iter().map(state)).collect()
}

fn id(state: &StateID) -> u32 {
    state.as_u32() + 1
}

fn state(state: &thompson::State) -> State {
    let range = |step: &Transition| (step.start, step.end, id(&step.next));
    match state {
        thompson::State::ByteRange { trans } => State::Bytes(vec![range(trans)]),
        thompson::State::Sparse(sparse) => {
            State::Bytes(sparse.transitions.iter().map(range).collect())
        }
        thompson::State::Dense(dense) => {
            let step = |byte| Some((byte, byte, id(&dense.matches_byte(byte)?)));
            State::Bytes((0..=u8::MAX).filter_map(step).collect())
        }
        thompson::State::Look { look, next } => State::Look(assertion(*look), id(next)),
        thompson::State::Union { alternates } => State::Fork(alternates.iter().map(id).collect()),
        thompson::State::BinaryUnion { alt1, alt2 } => State::Fork(vec![id(alt1), id(alt2)]),
        thompson::State::Capture { next, .. } => State::Fork(vec![id(next)]),
        thompson::State::Fail => State::Fork(Vec::new()),
        thompson::State::Match { .. } => State::Match,
    }
}

/// RE2's syntax can spell no others.
fn assertion(look: look::Look) -> Look {
    match look {
        look::Look::Start => Look::TextStart,
        look::Look::End => Look::TextEnd,
        look::Look::StartLF => Look::LineStart,
        look::Look::EndLF => Look::LineEnd,
        look::Look::WordAsciiNegate => Look::NoBoundary,
        _ => Look::Boundary,
    }
}
