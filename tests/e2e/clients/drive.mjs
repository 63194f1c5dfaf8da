// Drives a server with an official TypeScript client. Reads a plan as JSON on standard input and
// prints what happened as JSON. The packages are found through NODE_PATH.
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";

const require = createRequire(import.meta.url);
const plan = JSON.parse(readFileSync(0, "utf8"));
const first = plan.major === 1;
const sdk = first
  ? ["index", "stdio", "streamableHttp"].map((name) => `sdk/client/${name}.js`)
  : ["client", "client/stdio"];
const { Client, StdioClientTransport, StreamableHTTPClientTransport } = Object.assign(
  {},
  ...sdk.map((name) => require(`@modelcontextprotocol/${name}`)),
);

const client = new Client(
  { name: "witgate-tests", version: "1" },
  first ? {} : { versionNegotiation: { mode: plan.negotiate ? "auto" : "legacy" } },
);
const transport = plan.url
  ? new StreamableHTTPClientTransport(new URL(plan.url))
  : new StdioClientTransport({
      command: plan.command[0],
      args: plan.command.slice(1),
      env: process.env,
    });
await client.connect(transport);

const tools = (await client.listTools()).tools.map((tool) => tool.name);
const results = [];
for (const [name, args] of plan.calls) {
  results.push(await client.callTool({ name, arguments: args }));
}
const stateless = !first && client.getProtocolEra() === "modern";
console.log(JSON.stringify({ tools, results, stateless }));
await client.close();
