// An assistant calls workflows by name, with the official TypeScript client over stdio.
// The arguments are the server's command line. agent_tools.py is its twin.

import assert from "node:assert/strict";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";

const { HIDDEN_ID, OWNER_KEY, SLOW_RUNS_URL } = process.env;
const [command, ...args] = process.argv.slice(2);
const client = new Client({ name: "flumen-tests", version: "1" });
const strayOutput = [];
client.onerror = (error) => strayOutput.push(error);
await client.connect(new StdioClientTransport({ command, args }));

async function call(name, input, { fails = false } = {}) {
  const { content, isError } = await client.callTool({ name, arguments: input });
  assert.equal(Boolean(isError), fails, content[0].text);
  return JSON.parse(content[0].text);
}

async function finish(result) {
  const run_id = result.run_id;
  while (["queued", "running", "waiting"].includes(result.status)) {
    result = await call("get_run", { run_id, wait: true });
  }
  assert.equal(result.status, "succeeded");
  return result.output;
}

const names = (await client.listTools()).tools.map((tool) => tool.name);
assert.deepEqual(names.slice(5).sort(), ["echo_file", "echo_json", "echo_text", "slow"]);

assert.equal((await finish(await call("echo_text", { text: "héllo" }))).text, "héllo");
assert.deepEqual((await finish(await call("echo_json", { json: [1, {}] }))).data, [1, {}]);
assert.equal((await finish(await call("echo_file", { filePath: "notes.md" }))).data, "# Notes");

const refusal = await call("run_workflow", { workflow_id: HIDDEN_ID }, { fails: true });
assert.equal(refusal.code, "NOT_EXPOSED");
assert.match(refusal.message, /total \(a code step\)/);

const first = await call("slow", { text: "once" });
const second = await call("slow", { text: "once" });
assert.equal(first.status, "running");
assert.deepEqual([second.status, second.run_id], ["already_running", first.run_id]);
const signalled = await fetch(`${SLOW_RUNS_URL}/${first.run_id}/signal`, {
  method: "POST",
  headers: { "x-api-key": OWNER_KEY, "content-type": "application/json" },
  body: JSON.stringify({ signal: "go", data: "done" }),
});
assert.ok(signalled.ok);
assert.equal(await finish(first), "done");

assert.deepEqual(strayOutput, []);
await client.close();
