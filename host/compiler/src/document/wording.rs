//! What the agent reads when a rule has no message of its own.
//!
//! Messages reach the audit log, so they leave out the values that an argument is compared with
//! for equality: on a match, those are the argument's own.

use crate::tables::{Condition, Op, Phase, Test};

pub(super) fn check(phase: Phase, condition: &Condition) -> String {
    match (phase, clause(condition).as_str()) {
        (Phase::Hold, "") => "This call needs approval.".into(),
        (Phase::Hold, clause) => format!("This call needs approval when {clause}."),
        (_, "") => "The policy denies this call.".into(),
        (Phase::Require, clause) => format!("This call is allowed only when {clause}."),
        (_, clause) => format!("This call is denied when {clause}."),
    }
}

fn clause(condition: &Condition) -> String {
    let (list, word) = match condition {
        Condition::Test(test) => return phrase(test),
        Condition::All(list) => (list, " and "),
        Condition::Any(list) => (list, " or "),
    };
    let part = |condition: &Condition| match condition {
        Condition::Test(test) => phrase(test),
        _ if list.len() == 1 => clause(condition),
        _ => format!("({})", clause(condition)),
    };
    list.iter().map(part).collect::<Vec<_>>().join(word)
}

fn phrase(Test { path, op, negated }: &Test) -> String {
    let (holds, state) = match op {
        Op::In(_) => (true, "a value that the rule lists".into()),
        Op::NotIn(_) => (false, "a value that the rule lists".into()),
        Op::Compare(bound, [true, true, _]) => (true, format!("at most {bound}")),
        Op::Compare(bound, [_, true, _]) => (true, format!("at least {bound}")),
        Op::Compare(bound, [true, ..]) => (true, format!("less than {bound}")),
        Op::Compare(bound, _) => (true, format!("more than {bound}")),
        Op::Regex(_) | Op::Glob(_) => (true, "a match for the rule's pattern".into()),
        Op::Contains(_) => (true, "something that contains the rule's value".into()),
        Op::Exists(wanted) => (*wanted, "given".into()),
        Op::Within(_) => (true, "an absolute path in a folder that the rule lists".into()),
        Op::HostIn(_) => (true, "a URL on a host that the rule lists".into()),
        Op::MaxLength(most) => (false, format!("longer than {most}")),
    };
    format!("`{}` is {}{state}", path.text, if holds == *negated { "not " } else { "" })
}
