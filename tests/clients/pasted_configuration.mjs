// Starts the server in the MCP configuration that is its argument, and prints its workflows' names.

import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";

const client = new Client({ name: "flumen-tests", version: "1" });
await client.connect(new StdioClientTransport(JSON.parse(process.argv[2]).mcpServers.flumen));
const { content } = await client.callTool({ name: "rai_list_workflows", arguments: {} });
console.log(JSON.parse(content[0].text).items.map(({ name }) => name).join("\n"));
await client.close();
