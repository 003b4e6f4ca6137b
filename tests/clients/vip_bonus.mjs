// An agent's whole journey, from the catalog to a paid bonus. vip_bonus.py is its twin.
// The tenant must have rich@example.com with 150 XP and poor@example.com with 50.

import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { call, client, example, headers, tools, url } from "./builder.mjs";

async function rest(path, body) {
  const post = { method: "POST", body: JSON.stringify(body) };
  const json = { ...headers, "content-type": "application/json" };
  const response = await fetch(new URL(path, url), { headers: json, ...(body && post) });
  assert.ok(response.ok, `${path}: ${await response.clone().text()}`);
  return response.json();
}

const xp = async (name) => (await rest(`/v1/members/${name}@example.com`)).fields.total_xp;

assert.equal(tools.length, 27);
assert.match(client.getInstructions(), /dry.run/i);
const catalog = await call("rai_list_node_types");
assert.ok(catalog.triggerTypes.some(({ type }) => type === "event-ingest"));
assert.ok(catalog.platformActionFields.read.some(({ key }) => key === "total_xp"));
assert.ok(catalog.platformActionFields.write.some(({ key }) => key === "xp"));

const { name, trigger, steps } = await example("vip-bonus");
const created = await call("rai_create_workflow", { name, trigger });
const workflowId = created.id;
let revision = created.revision;

async function edit(tool, args) {
  const edited = await call(tool, { workflowId, revision, ...args });
  assert.ok(edited.revision > revision, `${tool} did not raise the revision`);
  revision = edited.revision;
  return edited;
}

async function addSteps(steps, place) {
  for (const { branches = [], ...step } of steps) {
    await edit("rai_add_node", { ...step, ...place });
    for (const [branchIndex, { steps, ...branch }] of branches.entries()) {
      await edit("rai_add_branch", { nodeId: step.id, ...branch });
      await addSteps(steps, { parentId: step.id, branchIndex });
    }
  }
}

await addSteps(steps, {});
assert.deepEqual((await call("rai_validate_workflow", { workflowId })).warnings, []);
const { triggerOutput } = await call("rai_get_node_schema", { type: "platform-action", workflowId });
assert.equal(triggerOutput.triggerType, "event-ingest");
assert.match(JSON.stringify(triggerOutput.paths), /record/);

for (const [member, mocks, branch, bonus] of [
  ["rich", {}, "XP over 100", "simulated"],
  ["poor", {}, "Otherwise", undefined],
  ["nobody", { read_xp: { value: 150 } }, "XP over 100", "simulated"],
  ["nobody", { read_xp: { value: 50 } }, "Otherwise", undefined],
]) {
  const payload = { record: { trade_id: "t", email: `${member}@example.com` }, metadata: {} };
  const run = await call("rai_test_workflow", { workflowId, mode: "dry-run", payload, mocks });
  const step = (id) => run.steps.find((step) => step.id === id);
  assert.equal(run.status, "succeeded", JSON.stringify(run));
  assert.equal(step("check").output.branch, branch);
  assert.equal(step("bonus")?.status, bonus);
}
assert.deepEqual([await xp("rich"), await xp("poor")], [150, 50]);

assert.equal((await edit("rai_deploy_workflow", {})).status, "deployed");
const data = ["rich", "poor"].map((name) => ({ trade_id: name, email: `${name}@example.com` }));
for (const expected of [[2, 0], [0, 2]]) {
  const reply = await rest(`/v1/ingest/${workflowId}`, { metadata: { batch_id: "b1" }, data });
  assert.deepEqual([reply.accepted, reply.duplicates], expected);
}
const batch = { workflowId, batchId: "b1", status: "succeeded" };
while ((await call("rai_list_runs", batch)).items.length < 2) await sleep(50);
assert.deepEqual([await xp("rich"), await xp("poor")], [160, 50]);
await client.close();
