//! The default names of servers, on which budgets hang.
#![allow(clippy::unwrap_used)]

use witgate_gateway::Endpoint;

#[test]
fn a_command_is_named_without_its_launcher_flags_version_or_tokens() {
    for (command, name) in [
        ("npx -y @modelcontextprotocol/server-filesystem@2026.8.31 ~/project", "server-filesystem"),
        ("/usr/bin/npx --yes @modelcontextprotocol/server-filesystem /tmp", "server-filesystem"),
        ("npx -y @playwright/mcp@latest", "playwright-mcp"),
        ("npx -y @stripe/mcp --api-key=sk_1", "stripe-mcp"),
        ("uvx mcp-server-git==2026.10.19 --repository .", "mcp-server-git"),
        ("uvx --from pack==1.0 --python 3.12 bank[cli]", "bank"),
        ("uv --directory /srv/weather run main.py", "weather"),
        ("python3.11 -u -m mcp_server_time", "mcp_server_time"),
        ("env TOKEN=abc node /opt/billing/dist/index.js", "billing"),
        ("node /opt/billing-2.4.0/build/index.js", "billing"),
        ("/opt/billing/v3/bin/server --token abc", "billing"),
        ("java -jar crm-1.2.3-SNAPSHOT.jar", "crm"),
        ("docker run -i --rm -e TOKEN ghcr.io/github/github-mcp-server:1.2", "github-mcp-server"),
        ("docker run -i -v /a:/b mcp/postgres@sha256:0a1b postgres://u:p@db/x", "postgres"),
        ("npx mcp-remote https://mcp.example.com/sse --header X:abc", "mcp.example.com"),
        ("python server.py", "server"),
    ] {
        assert_eq!(
            Endpoint::command(command.split(' ').map(Into::into).collect()).name(),
            name,
            "{command}"
        );
    }
    let script = ["sh", "-c", "KEY=abc exec uvx bank==2.0"];
    assert_eq!(Endpoint::command(script.map(Into::into).into()).name(), "bank");
}

#[test]
fn a_url_is_named_without_its_version_or_tokens() {
    for (url, name) in [
        ("https://mcp.example.com/v2/crm/mcp?key=abc", "mcp.example.com-crm"),
        ("https://user:secret@mcp.example.com/crm/", "mcp.example.com-crm"),
        ("https://mcp.example.com/s/ZjQ4MTc2YWEtOTE3/mcp", "mcp.example.com-s"),
        ("http://127.0.0.1:8001/mcp", "127.0.0.1-8001"),
    ] {
        assert_eq!(Endpoint::url(url).unwrap().name(), name, "{url}");
    }
}
