version: "1"
name: github
description: For GitHub's MCP server. The agent proposes changes on its own branches, and a person merges.
default: deny
hide_unlisted: true
hide: ["*secret_scanning*"]

all_tools:
  rate_limit: {max: 120, window: minute, scope: grant}

tools:
  "get_*": {action: allow}
  "list_*": {action: allow}
  "search_*": {action: allow}
  issue_read: {}
  pull_request_read: {}
  actions_get: {}
  actions_list: {}

  issue_write: &post
    limits:
      - {counter: posts, window: hour, max: 20, on_exceed: approve}
  add_issue_comment: *post
  create_pull_request: *post
  update_pull_request: *post

  create_branch:
    rules:
      - &own_branch
        name: own-branch
        conditions:
          - {path: args.branch, op: regex, value: '^agent/\w[\w-]*$'}
        on_deny: Use a branch named agent/SOMETHING.

  # A workflow runs with the repository's secrets as soon as it is pushed.
  create_or_update_file: &one_file
    rules:
      - *own_branch
      - name: workflows
        when: {args.path: &workflows '(?i)(^|/)\.github(/|$)|%'}
        action: require_approval
        reason: &review Changes under .github need approval.
  delete_file: *one_file
  push_files:
    rules:
      - *own_branch
      - name: workflows
        when: {"args.files[].path": *workflows}
        action: require_approval
        reason: *review

  merge_pull_request:
    action: require_approval
