cases:
  - name: reads are allowed, and what is not named is neither listed nor allowed
    shows: {get_commit: true, merge_pull_request: true, create_repository: false, list_secret_scanning_alerts: false}
    calls:
      - {tool: get_file_contents, arguments: {owner: o, repo: r, path: README.md}, expect: allow}
      - {tool: list_secret_scanning_alerts, expect: {verdict: deny, rule: (hidden)}}
      - {tool: create_gist, expect: {verdict: deny, rule: (default deny)}}
  - name: files change only on the agent's branches
    calls:
      - {tool: create_branch, arguments: {branch: agent/fix}, expect: allow}
      - {tool: create_branch, arguments: {branch: release}, expect: deny}
      - {tool: create_or_update_file, arguments: {branch: agent/fix, path: a.md}, expect: allow}
      - {tool: create_or_update_file, arguments: {path: a.md}, expect: deny}
      - {tool: delete_file, arguments: {branch: main, path: a.md}, expect: deny}
      - {tool: push_files, arguments: {branch: agent/fix, Branch: main, files: []}, expect: deny}
  - name: workflows and merges wait for a person
    calls:
      - {tool: push_files, arguments: {branch: agent/ci, files: [{path: a}, {path: .github/workflows/ci.yml}]}, expect: hold}
      - {tool: create_or_update_file, arguments: {branch: agent/ci, path: ./.github/workflows/ci.yml}, expect: hold}
      - {tool: delete_file, arguments: {branch: agent/ci, path: "%2egithub/CODEOWNERS"}, expect: hold}
      - {tool: merge_pull_request, arguments: {pullNumber: 1}, expect: hold}
  - name: after twenty posts in an hour a person is asked
    calls:
      - {tool: add_issue_comment, repeat: 20, expect: allow}
      - {tool: create_pull_request, expect: hold}
