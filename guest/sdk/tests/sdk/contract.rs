//! What the host sees of a policy's hooks.

use std::sync::OnceLock;

use serde::Deserialize;
use witgate_guest::export::bindings::exports::witgate::policy::judge::{self as wit, Guest as _};
use witgate_guest::export::{Guest, Slot};
use witgate_guest::prelude::*;

macro_rules! slot {
    ($policy:ident) => {
        impl Slot for $policy {
            type Policy = Self;

            fn slot() -> &'static OnceLock<Self> {
                static POLICY: OnceLock<$policy> = OnceLock::new();
                &POLICY
            }
        }
    };
}

#[derive(Deserialize)]
struct Bare;

impl Policy for Bare {}

slot!(Bare);

#[derive(Deserialize)]
struct Cap {
    daily: Amount,
}

impl Policy for Cap {
    fn validate(&self) -> Result<()> {
        if self.daily == Amount::ZERO {
            Err(Error::new("`daily` must be above zero"))
        } else {
            Ok(())
        }
    }

    fn describe(&self) -> Description {
        Description::new().name("cap").holds()
    }

    fn on_call(&self, call: &Call) -> Result<Decision> {
        let limit = Limit::new("spend").add(call.arg::<Amount>("amount")?).at_most(self.daily);
        Ok(Decision::allow().limit(limit.per_day().or_hold()).rewrite(call))
    }

    fn on_reply(&self, _: &Call, reply: &Reply) -> Result<Review> {
        if reply.is_success() { Ok(Review::unchanged()) } else { Err(Error::new("it failed")) }
    }
}

slot!(Cap);

fn call(args: &str) -> wit::Call {
    let caller =
        wit::Caller { server: "s".into(), grant: "g".into(), session: None, context: "{}".into() };
    wit::Call { caller, tool: "pay".into(), args: args.into(), time_ms: 0, context: "{}".into() }
}

#[test]
fn a_policy_with_no_hooks_allows_once_configured_and_requires_nothing() {
    assert!(matches!(Guest::<Bare>::on_call(call("{}")).verdict, wit::Verdict::Deny(_)));
    assert!(Guest::<Bare>::configure(r#"{"stray": 1}"#.into()).is_err());
    Guest::<Bare>::configure("{}".into()).unwrap();
    assert_eq!(Guest::<Bare>::describe(), r#"{"requires":[]}"#);
    assert!(matches!(Guest::<Bare>::on_call(call("{}")).verdict, wit::Verdict::Allow));
}

#[test]
fn settings_limits_and_errors_reach_the_host() {
    let configure = |settings: &str| Guest::<Cap>::configure(settings.into());
    assert_eq!(configure("{}").unwrap_err(), "settings: missing field `daily`");
    assert_eq!(configure(r#"{"daily": 0}"#).unwrap_err(), "`daily` must be above zero");
    configure(r#"{"daily": 2.5}"#).unwrap();
    // It did not ask for replies, but has a hook for them.
    assert_eq!(Guest::<Cap>::describe(), r#"{"requires":["holds","replies"],"name":"cap"}"#);

    let decision = Guest::<Cap>::on_call(call(r#"{"amount": 0.99}"#));
    let meter = &decision.meters[0];
    assert_eq!((meter.charge.add, meter.at_most, decision.args), (990_000, Some(2_500_000), None));
    assert!(matches!(meter.charge.window, wit::Window::Fixed(86_400)));
    assert!(
        matches!(&meter.otherwise, wit::Refusal::Hold(reason) if reason.rule == "limits/spend")
    );

    let verdict = Guest::<Cap>::on_call(call("{}")).verdict;
    assert!(
        matches!(verdict, wit::Verdict::Deny(reason) if reason.message.contains("`amount` is missing"))
    );
    let release = Guest::<Cap>::on_reply(call("{}"), r#"{"error":{}}"#.into()).release;
    assert!(matches!(release, wit::Release::Withheld(reason) if reason.message == "it failed"));
}
