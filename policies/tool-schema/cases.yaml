tools:
  - name: pay
    inputSchema:
      type: object
      required: [amount]
      properties:
        amount: {type: number, exclusiveMinimum: 0, maximum: 9007199254740992, multipleOf: 0.01}
        to: {type: array, items: {$ref: "#/$defs/account"}}
      $defs:
        account: {type: string, pattern: '^acct_\d+$'}
  - {name: remote, inputSchema: {$ref: "https://example.com/schema.json"}}
  - {name: endless, inputSchema: {not: {$ref: "#"}}}
cases:
  - name: arguments must fit the schema, with numbers compared exactly
    calls:
      - {tool: pay, arguments: {amount: 19.99, to: [acct_1], note: thanks}, expect: allow}
      - {tool: pay, expect: {verdict: deny, rule: mismatch, message: /required/amount}}
      - {tool: pay, arguments: {amount: "5"}, expect: {verdict: deny, message: /properties/amount/type}}
      - {tool: pay, arguments: {amount: 9007199254740993}, expect: {verdict: deny, message: maximum}}
      - {tool: pay, arguments: {amount: 0.001}, expect: {verdict: deny, message: multipleOf}}
      - {tool: pay, arguments: {amount: 5, to: [acct_1, me]}, expect: {verdict: deny, message: pattern}}
  - name: an argument in another case does not escape its schema
    calls:
      - {tool: pay, arguments: {amount: 5, Amount: -5}, expect: {verdict: deny, rule: undeclared}}
  - name: closed refuses arguments that the schema does not name
    settings: {closed: true}
    calls:
      - {tool: pay, arguments: {amount: 5, note: thanks}, expect: {verdict: deny, rule: undeclared}}
  - name: a call is refused when its schema cannot be checked
    calls:
      - {tool: remote, expect: {verdict: deny, rule: no-schema}}
      - {tool: endless, expect: {verdict: deny, rule: no-schema}}
      - {tool: unlisted, expect: {verdict: deny, rule: no-schema}}
