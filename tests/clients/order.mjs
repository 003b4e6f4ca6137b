// Creates and deploys the order example, and prints its trigger.

import { call, client, example } from "./builder.mjs";

const { id, revision, trigger } = await call("rai_create_workflow", await example("order"));
await call("rai_deploy_workflow", { workflowId: id, revision });
console.log(JSON.stringify(trigger));
await client.close();
