//! An rmcp server on axum that guards its own tools, at `/mcp`.
//!
//!     rmcp_server policy.yaml 127.0.0.1:8080

use std::sync::Arc;

use rmcp::handler::server::wrapper::Parameters;
use rmcp::transport::streamable_http_server::StreamableHttpService;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::{schemars, tool, tool_router};
use witgate_tower::GuardLayer;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Payment {
    amount: u64,
    #[serde(default)]
    note: String,
}

#[derive(Clone)]
struct Bank;

#[tool_router(server_handler)]
impl Bank {
    #[tool(description = "Pays an amount")]
    fn pay(&self, Parameters(Payment { amount, note }): Parameters<Payment>) -> String {
        println!("ran pay {amount} {note:?}");
        format!("Paid {amount} from account 4417-1234: {note}")
    }

    #[tool(description = "Closes the account")]
    fn wipe(&self) -> String {
        println!("ran wipe");
        "Closed.".into()
    }
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    let [policy, address] = arguments.as_slice() else {
        anyhow::bail!("usage: rmcp_server POLICY ADDRESS");
    };
    let sessions = Arc::new(LocalSessionManager::default());
    let mcp = StreamableHttpService::new(|| Ok(Bank), sessions, Default::default());

    let guard = GuardLayer::builder("bank").policy(policy).build()?;
    let app = axum::Router::new().route_service("/mcp", mcp).route_layer(guard);

    Ok(axum::serve(tokio::net::TcpListener::bind(address).await?, app).await?)
}
