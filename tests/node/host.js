// A host on the TypeScript SDK's client: node host.js COMMAND ARGS...
// It prints the tool list. Then, for each line of input, {name, arguments, answer}, it makes that call, gives any
// form that answer, and prints {result, questions}.
import { createInterface } from "node:readline";

import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { ElicitRequestSchema } from "@modelcontextprotocol/sdk/types.js";

const [command, ...args] = process.argv.slice(2);
const client = new Client({ name: "typescript-host", version: "1" }, { capabilities: { elicitation: { form: {} } } });
let step, questions;

client.setRequestHandler(ElicitRequestSchema, (request) => {
  questions.push(request.params.message);
  return step.answer;
});
client.onerror = (error) => {
  console.error(error);
  process.exitCode = 1;
};

await client.connect(new StdioClientTransport({ command, args, env: process.env }));
console.log(JSON.stringify(await client.listTools()));
for await (const line of createInterface({ input: process.stdin })) {
  [step, questions] = [JSON.parse(line), []];
  const result = await client.callTool({ name: step.name, arguments: step.arguments });
  console.log(JSON.stringify({ result, questions }));
}
await client.close();
