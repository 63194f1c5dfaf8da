# A component as it was built for version 1.0.0 of the contract. Never build it again: every later
# witgate must run this very file. `witgate inspect` shows its source.
cases:
  - name: every hook and every kind of verdict
    shows: {pay: true, secret: false}
    calls:
      - {tool: pay, arguments: {amount: 101}, expect: {verdict: deny, message: Too much}}
      - {tool: pay, arguments: {amount: 100}, expect: allow}
      - {tool: pay, arguments: {amount: 51}, expect: deny}
      - {tool: wipe, expect: hold}
      - tool: plan
        reply: {result: {content: [{type: text, text: key sk_1}]}}
        expect:
          verdict: allow
          arguments: {dry_run: true}
          reply: {result: {content: [{type: text, text: "key [REDACTED]"}]}}
