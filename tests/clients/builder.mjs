// The official TypeScript client, connected to the builder at FLUMEN_URL with FLUMEN_API_KEY.

import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

export const { FLUMEN_URL: url, FLUMEN_API_KEY: key } = process.env;
export const headers = { authorization: `Bearer ${key}` };

export const client = new Client({ name: "flumen-tests", version: "1" });
const endpoint = new URL("/v1/workflow-builder/data-workflows/mcp", url);
await client.connect(new StreamableHTTPClientTransport(endpoint, { requestInit: { headers } }));
// From here on the client checks each result against the tool's output schema, if it has one.
export const { tools } = await client.listTools();

export async function call(name, args = {}) {
  const { content, isError } = await client.callTool({ name, arguments: args });
  assert.ok(!isError, `${name} failed: ${content[0].text}`);
  return JSON.parse(content[0].text);
}

export async function example(name) {
  return JSON.parse(await readFile(new URL(`../../examples/${name}.json`, import.meta.url), "utf8"));
}
