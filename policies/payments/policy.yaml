version: "1"
name: payments
description: A budget for an agent that pays and refunds. Amounts are in cents.
default: deny

tools:
  "list_*": {action: allow}
  "get_*": {action: allow}

  create_payment:
    require:
      - conditions:
          - {path: args.currency, op: in, value: [usd, USD]}
        on_deny: The budget is in US dollars.
    approve_if: &large
      - conditions:
          - {path: args.amount, op: gt, value: 20000}
        on_deny: More than $200 at once needs approval.
    limits:
      - &daily
        counter: spend
        window: day
        sliding: true
        max: 100000
        increment_from: args.amount
        on_deny: The budget of $1,000 in 24 hours would be exceeded.
      - &monthly
        counter: monthly_spend
        window: month
        scope: global
        max: 1000000
        increment_from: args.amount
        on_deny: The budget of $10,000 a month for all agents would be exceeded.
      # Otherwise many small payments would get round the approval of a large one.
      - counter: per_recipient
        window: day
        sliding: true
        per: args.recipient
        max: 20000
        increment_from: args.amount
        on_exceed: approve
        on_deny: More than $200 to one recipient in 24 hours needs approval.

  create_refund:
    approve_if: *large
    limits: [*daily, *monthly]
