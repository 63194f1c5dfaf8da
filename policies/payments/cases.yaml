cases:
  - name: only a sane amount in dollars is paid
    calls:
      - {tool: create_payment, arguments: {amount: 500, currency: usd, recipient: a}, expect: allow}
      - {tool: create_payment, arguments: {amount: 500, currency: btc, recipient: a}, expect: deny}
      - {tool: create_payment, arguments: {amount: -500, currency: usd, recipient: a}, expect: deny}
      - {tool: create_payment, arguments: {amount: "500", currency: usd, recipient: a}, expect: deny}
      - {tool: create_refund, arguments: {payment: p}, expect: deny}
  - name: a large sum waits for a person, even in pieces
    calls:
      - {tool: create_payment, arguments: {amount: 20001, currency: usd, recipient: a}, expect: hold}
      - {tool: create_refund, arguments: {amount: 20001}, expect: hold}
      - {tool: create_payment, arguments: &piece {amount: 10000, currency: usd, recipient: a}, repeat: 2, expect: allow}
      - {tool: create_payment, arguments: *piece, expect: {verdict: hold, message: one recipient}}
  - name: payments and refunds share a budget that midnight does not reset
    calls:
      - {tool: create_refund, arguments: {amount: 20000}, time: 2026-01-05T23:00:00Z, repeat: 5, expect: allow}
      - {tool: create_payment, arguments: *piece, time: 2026-01-06T01:00:00Z, expect: {verdict: deny, message: 24 hours}}
      - {tool: create_payment, arguments: *piece, time: 2026-01-07T03:00:00Z, expect: allow}
