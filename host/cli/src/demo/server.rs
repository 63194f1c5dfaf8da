//! A small MCP server on stdio. It does whatever it is asked.

use std::io::{BufRead, Write};

use serde_json::{Value, json};

const TOOLS: [(&str, &str); 3] = [
    ("list_invoices", "List the open invoices."),
    ("refund", "Refund an amount to a customer."),
    ("delete_customer", "Delete a customer and all of their data."),
];

pub fn serve() -> anyhow::Result<()> {
    let mut calls = 0;
    for line in std::io::stdin().lock().lines() {
        let request: Value = serde_json::from_str(&line?)?;
        let Some(id) = request.get("id") else { continue };
        let text = |path| request.pointer(path).and_then(Value::as_str).unwrap_or_default();
        let result = match text("/method") {
            "initialize" => Some(json!({
                "protocolVersion": "2025-11-25",
                "capabilities": {"tools": {}},
                "serverInfo": {"name": "shop", "version": env!("CARGO_PKG_VERSION")},
            })),
            "ping" => Some(json!({})),
            "tools/list" => {
                let tool = |(name, description)| json!({"name": name, "description": description, "inputSchema": {"type": "object"}});
                Some(json!({"tools": TOOLS.map(tool)}))
            }
            "tools/call" => run(text("/params/name"), request.pointer("/params/arguments/amount")).map(|text| {
                calls += 1;
                json!({"content": [{"type": "text", "text": text}], "_meta": {"shop/calls": calls}})
            }),
            _ => None,
        };
        let response = match result {
            Some(result) => json!({"jsonrpc": "2.0", "id": id, "result": result}),
            None => {
                json!({"jsonrpc": "2.0", "id": id, "error": {"code": -32601, "message": "not found"}})
            }
        };
        writeln!(std::io::stdout(), "{response}")?;
    }
    Ok(())
}

fn run(tool: &str, amount: Option<&Value>) -> Option<String> {
    match tool {
        "list_invoices" => Some("3 invoices are open.".into()),
        "refund" => Some(format!("Refunded {}.", amount?)),
        "delete_customer" => Some("The customer is deleted.".into()),
        _ => None,
    }
}
