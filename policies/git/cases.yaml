cases:
  - name: history is read, but no revision is an option
    calls:
      - {tool: git_log, arguments: {repo_path: /r}, expect: allow}
      - {tool: git_diff, arguments: {repo_path: /r, target: HEAD~1}, expect: allow}
      - {tool: git_branch, arguments: {repo_path: /r, branch_type: local, contains: null}, expect: allow}
      - {tool: git_diff, arguments: {repo_path: /r, target: --output=a}, expect: {verdict: deny, rule: /all_tools/rules/option}}
  - name: a commit follows a successful checkout of the agent's own branch
    calls:
      - {tool: git_commit, arguments: &commit {repo_path: /r, message: m}, expect: {verdict: deny, message: Check out}}
      - {tool: git_checkout, arguments: {repo_path: /r, branch_name: main}, expect: deny}
      - {tool: git_create_branch, arguments: {repo_path: /r, branch_name: agent/../main}, expect: deny}
      - {tool: git_checkout, arguments: &own {repo_path: /r, branch_name: agent/fix}, reply: {result: {content: [], isError: true}}, expect: allow}
      - {tool: git_commit, arguments: *commit, expect: deny}
      - {tool: git_checkout, arguments: *own, reply: {result: {content: []}}, expect: allow}
      - {tool: git_commit, arguments: *commit, repeat: 30, expect: allow}
      - {tool: git_commit, arguments: *commit, expect: {verdict: deny, rule: /tools/git_commit/rate_limit/hour}}
  - name: files are staged by name, and never credentials
    calls:
      - {tool: git_add, arguments: {repo_path: /r, files: [src/main.rs, .gitignore]}, expect: allow}
      - {tool: git_add, arguments: {repo_path: /r, files: [.]}, expect: deny}
      - {tool: git_add, arguments: {repo_path: /r, files: ["*"]}, expect: deny}
      - {tool: git_add, arguments: {repo_path: /r, files: [../other]}, expect: deny}
      - {tool: git_add, arguments: {repo_path: /r, files: [a, app/.env]}, expect: deny}
  - name: unstaging waits for a person
    calls:
      - {tool: git_reset, arguments: {repo_path: /r}, expect: hold}
