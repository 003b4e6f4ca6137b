// A person's way through the console, in Chromium, while an agent works through the API.

import assert from "node:assert/strict";
import { execSync } from "node:child_process";
import { chromium } from "playwright-core";

const { FLUMEN_URL, FLUMEN_API_KEY, SIGN_IN_LINK, RECEIVER, CHROMIUM } = process.env;
const MARKUP = `<img src=x onerror="document.title='ran'"></textarea></pre><b id=markup>`;

const browser = await chromium.launch({
  executablePath: CHROMIUM ?? execSync("command -v chromium", { encoding: "utf8" }).trim(),
  args: ["--disable-gpu", "--disable-quic"],
});
const page = await browser.newPage({ permissions: ["clipboard-read", "clipboard-write"] });
const faults = [];
page.on("pageerror", (error) => faults.push(error.message));
page.on("console", (message) => /Content.Security/i.test(message.text()) && faults.push(message.text()));
page.on("request", (request) => {
  if (!request.url().startsWith(FLUMEN_URL) || request.url().includes(FLUMEN_API_KEY)) faults.push(request.url());
});

async function api(method, path, body) {
  const headers = { authorization: `Bearer ${FLUMEN_API_KEY}` };
  const response = await fetch(FLUMEN_URL + path, { method, headers, body: JSON.stringify(body) });
  assert(response.ok, await response.clone().text());
  return response.json();
}

const WORKFLOWS = "/v1/workflow-builder/data-workflows";
const when = { conditions: [{ left: "{{trigger.body.amount}}", op: "gt", right: 100 }] };
const source = "export const code = async ({ note }) => {\n  console.log(note);\n  return note;\n};";
const { id } = await api("POST", WORKFLOWS, {
  name: `Payout ${MARKUP}`,
  trigger: { type: "webhook" },
  steps: [
    { id: "note", name: MARKUP, type: "code", options: { inputs: { note: "{{trigger.body.note}}" }, sourceCode: { code: source } } },
    { id: "size", type: "router", branches: [
      { name: MARKUP, when, steps: [{ id: "approval", type: "wait", options: { signal: "approval" } }] },
      { name: "small", fallback: true, steps: [{ id: "pay", type: "http", options: { method: "POST", url: `${RECEIVER}/old`, json: "{{steps.gone}}" } }] },
    ] },
  ],
});
const agent = (method, rest, body) => api(method, `${WORKFLOWS}/${id}${rest}`, body);
const payOptions = async () => (await agent("GET", "?nodeId=pay")).steps[0].options;
const start = async (amount) => (await agent("POST", "/runs", { payload: { body: { amount, note: MARKUP } } })).runId;

const open = (rest) => page.goto(`${FLUMEN_URL}/workflows/${id}${rest}`);
const press = (name) => page.getByRole("button", { name, exact: true }).click();
const follow = (name) => page.getByRole("link", { name, exact: true }).first().click();
const fill = (label, text) => page.getByLabel(label).first().fill(text);
const option = (key) => page.locator(`[name="options.${key}"]`);

/** Waits for the text, on a page where no user's markup has become an element. */
async function see(text, within = "body") {
  await page.locator(within).getByText(text).filter({ visible: true }).first().waitFor();
  assert.equal(await page.locator("#markup, main img").count(), 0);
}

async function signsIn() {
  await open("/revisions");
  await fill("API key", "wrong");
  await press("Sign in");
  await see("The key is unknown");
  await fill("API key", FLUMEN_API_KEY);
  await page.keyboard.press("Enter");
  await see("What changed");
  await press("Sign out");
  await see("Sign in", "main");
  await page.goto(SIGN_IN_LINK);
  await see(`Payout ${MARKUP}`);
  assert.equal(page.url(), `${FLUMEN_URL}/`);
  assert.equal(await page.evaluate("document.cookie"), "");
}

async function editsAStepThatAnAgentChangesMeanwhile() {
  await follow(`Payout ${MARKUP}`);
  await see("gone", "#node-pay .flag");
  await page.locator("#node-pay").press("Enter");
  await option("json").fill("{ not json");
  await press("Save");
  await see("options.json is not valid JSON");
  assert.equal(await option("json").inputValue(), "{ not json");

  await option("json").fill('{"id": 9007199254740993}');
  await option("url").fill(`${RECEIVER}/pay`);
  await agent("PATCH", "/nodes/pay", { options: { method: "PUT", url: `${RECEIVER}/theirs` } });
  await press("Save");
  await see("Changed step pay: options.method");
  await see(`${RECEIVER}/theirs`, ".notice");
  assert.equal((await payOptions()).url, `${RECEIVER}/theirs`);
  await press("Save mine on top");
  await see("Saved.");
  const { method, url } = await payOptions();
  assert.deepEqual([method, url], ["PUT", `${RECEIVER}/pay`]);
  assert.match(await option("json").inputValue(), /9007199254740993/);
  assert.equal(await page.locator(".flag").count(), 0);

  await page.locator("#node-note").click();
  assert.equal(await option("sourceCode").inputValue(), source);
  await press("Save");
  await see("nothing to save");
}

async function testsDryAndThenLive() {
  const payload = JSON.stringify({ body: { amount: 5, note: MARKUP } });
  await follow("Test");
  await fill("Payload", payload);
  await press("Dry run");
  await see("simulated", "#node-pay");
  await see("not run", "#node-approval");
  assert.match(await page.locator(".lane.taken > .rule").innerText(), /small/);
  await page.locator("#node-note").click();
  await see(MARKUP, "#inspector section:has(h3:text('Logs'))");

  await follow("Test again");
  await fill("Payload", payload);
  await press("Run live…");
  await see("These steps really send or pay", ".dialog");
  await page.keyboard.press("Escape");
  assert.equal((await agent("GET", "/runs")).items.length, 1);
  await press("Run live…");
  await press("Yes, run live");
  await see("succeeded", "#node-pay");
}

async function deploysAndRepairsAFailedRun() {
  const { revision } = await agent("PATCH", "/nodes/pay", { options: { url: `${RECEIVER}/broken` } });
  await open("");
  await press("Deploy");
  await press("Yes, deploy");
  await see("Deployed.");
  await press("Pause");
  await press("Resume");
  await press("Expose to agents");
  await press("Yes, expose");
  await see("as the tool");

  await open("/runs?status=failed");
  await see("No run matches");
  const failed = await start(5);
  await see("HTTP_STATUS", "#runs");
  await open("/revisions");
  await page.locator(`button[popovertarget="restore-${revision - 1}"]`).first().click();
  await press("Yes, restore");
  await see("Restored");
  await open(`/runs/${failed}`);
  await see("HTTP_STATUS", "#inspector");
  await press("Retry…");
  await press("From the failed step");
  await see("This is a retry");
  await see("succeeded", "#state");
}

async function approvesOneWaitAndCancelsAnother() {
  const approved = await start(500);
  await open(`/runs/${approved}`);
  await see("waiting", "#node-size");
  await see(MARKUP, "#timeline");
  await press("Approve");
  await see("succeeded", "#node-approval");
  assert.deepEqual((await agent("GET", `/runs/${approved}?nodeId=approval`)).steps[0].output, { approved: true });
  await open(`/runs/${await start(500)}`);
  await see("Waiting for an answer");
  await press("Cancel run…");
  await press("Yes, cancel it");
  await see("cancelled", "#state");
}

async function followsABatch() {
  await agent("PUT", "/trigger", { type: "event-ingest", options: { batchIdPath: "metadata.batch", recordIdPath: "id" } });
  await api("POST", `/v1/ingest/${id}`, { metadata: { batch: MARKUP }, data: [{ id: 1 }, { id: 2 }] });
  await open("/runs");
  await page.locator("#runs a.above").first().click();
  await see("2 of 2 records finished");
}

async function changesSettings() {
  await follow("Settings");
  await fill("Name", MARKUP);
  await page.getByLabel("eventIngest").check();
  await press("Create key");
  await press("Copy key");
  await see("Copied");
  const key = await page.evaluate("navigator.clipboard.readText()");
  const made = (await api("GET", "/v1/keys")).items.find(({ name }) => name === MARKUP);
  assert.deepEqual([made.permissions, made.hint], [["eventIngest"], key.slice(-4)]);
  await page.getByRole("row", { name: "markup" }).getByRole("button", { name: "Revoke", exact: true }).click();
  await press("Yes, revoke");
  await see("Removed.");
  assert(!(await api("GET", "/v1/keys")).items.some(({ id }) => id === made.id));

  await follow("Documentation tokens");
  await fill("Name", "reader");
  await press("Create token");
  await see("apiDocs", "table");

  await follow("Secrets");
  await fill("Name", "TOKEN");
  await fill("Value", "hunter2-hunter2");
  await press("Save secret");
  await see("{{secrets.TOKEN}}");
  assert(!(await page.content()).includes("hunter2"));
  await press("Delete");
  await press("Yes, delete");
  await see("Removed.");
  assert.deepEqual((await api("GET", "/v1/secrets")).items, []);

  await follow("Members");
  await fill("Email", "someone@example.com");
  await fill("Fields", '{"total_xp": 150}');
  await press("Save member");
  await see("someone@example.com", "table");
  assert.equal((await api("GET", "/v1/members/someone@example.com")).fields.total_xp, 150);
  await press("Delete");
  await press("Yes, delete");
  await see("No members yet");

  await follow("Agents");
  await press("Turn on");
  await see("Turn off");
  assert.equal((await api("GET", "/v1/tenant")).agentsEnabled, true);
  await follow("Fleet");
  await see("working");
}

try {
  await signsIn();
  await editsAStepThatAnAgentChangesMeanwhile();
  await testsDryAndThenLive();
  await deploysAndRepairsAFailedRun();
  await approvesOneWaitAndCancelsAnother();
  await followsABatch();
  await changesSettings();
  assert.deepEqual(faults, []);
} catch (error) {
  console.error(`At ${page.url()}:\n${await page.locator("body").innerText()}`);
  throw error;
} finally {
  await browser.close();
}
