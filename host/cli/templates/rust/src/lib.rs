//! Caps refunds: a budget for each day, and a person's approval for large ones.

use serde::Deserialize;
use witgate_guest::prelude::*;

/// The fields are the settings, which an operator gives with `--settings {{name}}=FILE`.
#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
struct RefundCap {
    daily: Amount,
    ask_above: Amount,
}

impl Default for RefundCap {
    fn default() -> Self {
        Self { daily: 500.into(), ask_above: 100.into() }
    }
}

impl Policy for RefundCap {
    fn describe(&self) -> Description {
        Description::new().name("{{name}}").holds().rules(["large-refund", "limits/refunds"])
    }

    fn on_call(&self, call: &Call) -> Result<Decision> {
        if call.tool() != "refund" {
            return Ok(Decision::allow());
        }
        // An amount that is missing, negative or not a number is an error, which denies the call.
        let amount: Amount = call.arg("amount")?;
        let budget = Limit::new("refunds").add(amount).at_most(self.daily).per_day();
        if amount > self.ask_above {
            let message = format!("A refund above {} needs approval.", self.ask_above);
            return Ok(Decision::hold("large-refund", message).limit(budget));
        }
        Ok(Decision::allow().limit(budget))
    }
}

witgate_guest::export!(RefundCap);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_large_refund_is_held_and_still_counts() -> Result<()> {
        let call = Call::new("refund", witgate_guest::json!({"amount": 250}));
        let decision = RefundCap::default().on_call(&call)?;
        assert!(decision.is_hold());
        assert_eq!(decision.limits().len(), 1);
        Ok(())
    }
}
