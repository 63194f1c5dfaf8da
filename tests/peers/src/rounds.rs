//! The calls that every engine decides, and how one row is timed. witgate's benchmark includes
//! this file, and `tests/bench.d/decision.py` drives both.

use std::hint::black_box;
use std::time::{Duration, Instant};

const ROUND: Duration = Duration::from_millis(40);

/// A call as text, and the answer that it must get.
pub struct Case {
    pub tool: String,
    pub args: String,
    pub allowed: bool,
}

/// Each tool takes `usd` and `eur`, up to an amount of its own.
pub fn cap(tool: usize) -> usize {
    500 + tool
}

/// Four calls to each tool, in a scattered order. One in four fails a condition.
pub fn cases(tools: usize) -> Vec<Case> {
    let case = |number: usize| {
        let (tool, kind) = (number / 4, number % 4);
        let (amount, currency) = match (kind, tool % 2) {
            (0, _) => (120, "usd"),
            (1, _) => (cap(tool), "eur"),
            (2, _) => (20, "usd"),
            (_, 0) => (cap(tool) + 1, "usd"),
            _ => (120, "gbp"),
        };
        let args = format!(
            r#"{{"amount":{amount},"currency":"{currency}","customer":"cus_8Hq2","note":"March invoice"}}"#
        );
        Case { tool: format!("tool_{tool}"), args, allowed: kind < 3 }
    };
    (0..tools * 4).map(|number| case(number * 7919 % (tools * 4))).collect()
}

/// The microseconds that one decision takes. Every answer is checked.
pub fn time(cases: &[Case], mut allows: impl FnMut(&Case) -> bool) -> f64 {
    let (started, mut done) = (Instant::now(), 0.0);
    while started.elapsed() < ROUND {
        for case in cases {
            assert_eq!(allows(black_box(case)), case.allowed, "{} {:.200}", case.tool, case.args);
            done += 1.0;
        }
    }
    started.elapsed().as_secs_f64() * 1e6 / done
}

/// Prints the figure of one round for each line of standard input.
pub fn serve(mut round: impl FnMut() -> f64) {
    std::io::stdin().lines().for_each(|_| println!("{}", round()));
}
