version: "1"
default: deny
tools:
  list_invoices: {}
  refund:
    limits:
      - counter: refunds
        window: day
        sliding: true
        max: 100
        increment_from: args.amount
        on_deny: The refund budget for 24 hours is spent.
