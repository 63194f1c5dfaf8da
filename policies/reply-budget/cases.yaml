# A reply with one text block has 25 characters besides its text: its keys, and the word "text".
settings: {per_reply: 35, per_hour: 60}
cases:
  - name: a short reply passes as it is
    calls:
      - tool: read
        reply: {result: {content: [{type: text, text: "0123456789"}]}}
        expect: {verdict: allow, reply: {result: {content: [{type: text, text: "0123456789"}]}}}

  - name: a long text is cut between characters, and says so
    calls:
      - tool: read
        reply: {result: {content: [{type: text, text: "012345678😀 and more"}]}}
        expect:
          verdict: allow
          reply:
            result:
              content:
                - {type: text, text: "012345678"}
                - {type: text, text: "[Cut to 35 of 45 characters. Ask for less.]"}

  - name: what cannot be cut is withheld
    calls:
      - tool: read
        reply: {result: {content: [], structuredContent: {rows: [1234567890, 1234567890]}}}
        expect: {verdict: allow, withheld: too-long}

  - name: a grant that has read its fill waits out the hour
    calls:
      - {tool: read, time: 2026-03-02T10:00:00Z, repeat: 2, reply: {result: {content: [{type: text, text: "0123456789"}]}}, expect: allow}
      - {tool: read, expect: {verdict: deny, rule: limits/characters}}
      - {tool: read, grant: other, expect: allow}
      - {tool: read, time: 2026-03-02T12:00:00Z, expect: allow}

  - name: a size of zero is refused
    settings: {per_reply: 0}
    load_error: above zero
