version: "1"
default: deny
tools:
  pay:
    set: {args.currency: eur}
    limits:
      - counter: spend
        window: day
        sliding: true
        max: 100
        increment_from: args.amount
        on_deny: That is over the daily budget.
