//! `demo`: this binary three times over, as a client, a gateway and a server.

mod server;

use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{ChildStdin, ChildStdout, Command, ExitCode, Stdio};

use anyhow::{Context, ensure};
use serde_json::{Value, json};

const POLICY: &str = include_str!("policy.yaml");

#[derive(clap::Args)]
pub struct Demo {
    /// Be the demo's server
    #[arg(long, hide = true)]
    server: bool,
}

impl Demo {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        if self.server { server::serve() } else { show() }.map(|()| ExitCode::SUCCESS)
    }
}

fn show() -> anyhow::Result<()> {
    let (folder, this) = (tempfile::tempdir()?, std::env::current_exe()?);
    let (policy, log) = (folder.path().join("shop.yaml"), folder.path().join("log"));
    std::fs::write(&policy, POLICY)?;
    let mut gateway = Command::new(&this);
    gateway
        .args(["run", "--name", "shop", "--state", "memory", "--audit", "off", "-p"])
        .arg(&policy);
    gateway.arg("--").arg(&this).args(["demo", "--server"]);
    let mut gateway = gateway
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(std::fs::File::create(&log)?)
        .spawn()?;
    let (input, output) =
        gateway.stdin.take().zip(gateway.stdout.take()).context("the gateway has no pipes")?;

    let shown = Client { input, output: BufReader::new(output).lines(), calls: 0, reached: 0 }
        .show(&policy);
    gateway.wait()?;
    shown.with_context(|| {
        format!("the demo failed\n{}", std::fs::read_to_string(log).unwrap_or_default())
    })
}

struct Client {
    input: ChildStdin,
    output: Lines<BufReader<ChildStdout>>,
    calls: u64,
    /// How many calls the server says that it has run.
    reached: u64,
}

impl Client {
    fn show(mut self, policy: &std::path::Path) -> anyhow::Result<()> {
        let out = &mut std::io::stdout();
        writeln!(
            out,
            "A shop's MCP server is behind witgate, with this policy compiled to WebAssembly:\n"
        )?;
        POLICY.lines().try_for_each(|line| writeln!(out, "    {line}"))?;
        let hello = json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "demo", "version": "1"}});
        self.ask("initialize", hello)?;
        writeln!(
            self.input,
            "{}",
            json!({"jsonrpc": "2.0", "method": "notifications/initialized"})
        )?;

        writeln!(out, "\n1. A listed tool is allowed.")?;
        self.call("list_invoices", json!({}), true)?;
        writeln!(out, "\n2. Any other is denied.")?;
        self.call("delete_customer", json!({"id": 7}), false)?;
        writeln!(out, "\n3. Refunds spend a budget.")?;
        self.call("refund", json!({"amount": 60}), true)?;
        self.call("refund", json!({"amount": 60}), false)?;

        writeln!(
            out,
            "\n4. The file is saved with `max: 150` and swapped in live. The 60 spent still counts."
        )?;
        std::fs::write(policy, POLICY.replace("max: 100", "max: 150"))?;
        self.read_until(|message| {
            message.get("method").is_some_and(|method| method == "notifications/tools/list_changed")
        })?;
        self.call("refund", json!({"amount": 60}), true)?;
        self.call("refund", json!({"amount": 60}), false)?;

        writeln!(
            out,
            "\nThe server saw {} of the {} calls. To guard your own, have your MCP client start this:\n",
            self.reached, self.calls
        )?;
        writeln!(
            out,
            "    witgate run -p policy.yaml -- npx -y @modelcontextprotocol/server-filesystem ~/project\n"
        )?;
        Ok(writeln!(
            out,
            "`witgate scan -o policy.yaml -- COMMAND` writes a first policy for any server."
        )?)
    }

    fn call(&mut self, tool: &str, arguments: Value, allowed: bool) -> anyhow::Result<()> {
        let response = self.ask("tools/call", json!({"name": tool, "arguments": arguments}))?;
        let text = |path| response.pointer(path).and_then(Value::as_str);
        let verdict = text("/result/_meta/witgate~1decision/verdict").unwrap_or("allow");
        let said =
            text("/result/content/0/text").with_context(|| format!("no result: {response}"))?;
        writeln!(std::io::stdout(), "   {verdict:5}  {tool} {arguments}\n          {said}")?;
        ensure!((verdict == "allow") == allowed, "that verdict is wrong");
        self.calls += 1;
        self.reached = response
            .pointer("/result/_meta/shop~1calls")
            .and_then(Value::as_u64)
            .unwrap_or(self.reached);
        Ok(())
    }

    fn ask(&mut self, method: &str, params: Value) -> anyhow::Result<Value> {
        let id = format!("{method}-{}", self.calls);
        writeln!(
            self.input,
            "{}",
            json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params})
        )
        .ok()
        .context("the gateway has ended")?;
        self.read_until(|message| message.get("id").is_some_and(|answered| *answered == id))
    }

    fn read_until(&mut self, wanted: impl Fn(&Value) -> bool) -> anyhow::Result<Value> {
        loop {
            let message =
                serde_json::from_str(&self.output.next().context("the gateway has ended")??)?;
            if wanted(&message) {
                return Ok(message);
            }
        }
    }
}
