version: "1"
name: git
description: For mcp-server-git. The agent reads freely, and commits only after leaving for a branch of its own.
default: deny

# git would take a revision such as --output=FILE for an option.
all_tools:
  rules:
    - {name: option, when: {args.target: &option '^\s*-'}, action: deny, reason: &dash A revision cannot start with a dash.}
    - {name: option, when: {args.revision: *option}, action: deny, reason: *dash}
    - {name: option, when: {args.base_branch: *option}, action: deny, reason: *dash}
    - {name: option, when: {args.contains: *option}, action: deny, reason: *dash}
    - {name: option, when: {args.not_contains: *option}, action: deny, reason: *dash}

tools:
  git_status: {}
  git_diff: {}
  git_diff_staged: {}
  git_diff_unstaged: {}
  git_log: {}
  git_show: {}
  git_branch: {}

  git_create_branch: &own_branch
    name: own-branch
    conditions:
      - {path: args.branch_name, op: regex, value: '^agent/\w[\w-]*$'}
    on_deny: Use a branch named agent/SOMETHING.
  git_checkout: *own_branch

  git_add:
    name: named-files
    conditions:
      - {path: "args.files[]", op: regex, value: '^(\.?\w[\w .+@-]*/)*\.?\w[\w .+@-]*$'}
      - not: {path: "args.files[]", op: regex, value: '(?i)(^|/)(\.env(\.[^/]*)?|\.git(/.*)?|[^/]*\.(pem|key))$'}
    on_deny: Name each file by its path in the repository, and leave credentials out.
  git_commit:
    rate_limit: {max: 30, window: hour}
    rules:
      - after: {tools: [git_checkout], window: day}
        on_deny: Check out a branch named agent/SOMETHING first.
  git_reset:
    action: require_approval
    reason: Unstaging needs approval, since a person may have staged those changes.
