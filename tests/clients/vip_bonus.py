"""An agent's whole journey, with the official Python client. vip_bonus.mjs is its twin.

The tenant must have rich@example.com with 150 XP and poor@example.com with 50.
"""

import asyncio
import json
import os
from pathlib import Path

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

URL = os.environ["FLUMEN_URL"]
EXAMPLE = json.loads((Path(__file__).parents[2] / "examples/vip-bonus.json").read_text())
DRY_RUNS = [
    ("rich", {}, "XP over 100", "simulated"),
    ("poor", {}, "Otherwise", None),
    ("nobody", {"read_xp": {"value": 150}}, "XP over 100", "simulated"),
    ("nobody", {"read_xp": {"value": 50}}, "Otherwise", None),
]


class Agent:
    def __init__(self, client, http):
        self.client, self.http = client, http
        self.workflow_id = self.revision = None

    async def call(self, tool, /, **arguments):
        if self.workflow_id:
            arguments["workflowId"] = self.workflow_id
        result = await self.client.call_tool(tool, arguments)
        assert not result.is_error, f"{tool} failed: {result.content[0].text}"
        return json.loads(result.content[0].text)

    async def edit(self, tool, /, **arguments):
        edited = await self.call(tool, revision=self.revision, **arguments)
        assert edited["revision"] > self.revision, f"{tool} did not raise the revision"
        self.revision = edited["revision"]
        return edited

    async def balances(self):
        replies = [
            await self.http.get(f"/v1/members/{who}@example.com") for who in ("rich", "poor")
        ]
        return [reply.raise_for_status().json()["fields"]["total_xp"] for reply in replies]

    async def read_catalog(self):
        assert len((await self.client.list_tools()).tools) == 27
        catalog = await self.call("rai_list_node_types")
        assert "event-ingest" in [trigger["type"] for trigger in catalog["triggerTypes"]]
        fields = catalog["platformActionFields"]
        assert "total_xp" in [field["key"] for field in fields["read"]]
        assert "xp" in [field["key"] for field in fields["write"]]

    async def build(self):
        name, trigger = EXAMPLE["name"], EXAMPLE["trigger"]
        created = await self.call("rai_create_workflow", name=name, trigger=trigger)
        self.workflow_id, self.revision = created["id"], created["revision"]
        await self.add_steps(EXAMPLE["steps"])
        assert (await self.call("rai_validate_workflow"))["warnings"] == []
        output = (await self.call("rai_get_node_schema", type="platform-action"))["triggerOutput"]
        assert output["triggerType"] == "event-ingest"
        assert "record" in json.dumps(output["paths"])

    async def add_steps(self, steps, **place):
        for step in steps:
            branches = step.pop("branches", [])
            await self.edit("rai_add_node", **step, **place)
            for index, branch in enumerate(branches):
                inside = branch.pop("steps")
                await self.edit("rai_add_branch", nodeId=step["id"], **branch)
                await self.add_steps(inside, parentId=step["id"], branchIndex=index)

    async def dry_run(self):
        for member, mocks, branch, bonus in DRY_RUNS:
            record = {"trade_id": "t", "email": f"{member}@example.com"}
            payload = {"record": record, "metadata": {}}
            run = await self.call("rai_test_workflow", mode="dry-run", payload=payload, mocks=mocks)
            steps = {step["id"]: step for step in run["steps"]}
            assert run["status"] == "succeeded", run
            assert steps["check"]["output"]["branch"] == branch, run
            assert steps.get("bonus", {}).get("status") == bonus, run
        assert await self.balances() == [150, 50]

    async def go_live(self):
        assert (await self.edit("rai_deploy_workflow"))["status"] == "deployed"
        data = [{"trade_id": who, "email": f"{who}@example.com"} for who in ("rich", "poor")]
        batch = {"metadata": {"batch_id": "b1"}, "data": data}
        for expected in [(2, 0), (0, 2)]:
            reply = await self.http.post(f"/v1/ingest/{self.workflow_id}", json=batch)
            counts = reply.raise_for_status().json()
            assert (counts["accepted"], counts["duplicates"]) == expected, counts
        while (
            len((await self.call("rai_list_runs", batchId="b1", status="succeeded"))["items"]) < 2
        ):
            await asyncio.sleep(0.05)
        assert await self.balances() == [160, 50]


async def main():
    headers = {"authorization": f"Bearer {os.environ['FLUMEN_API_KEY']}"}
    endpoint = f"{URL}/v1/workflow-builder/data-workflows/mcp"
    async with (
        httpx2.AsyncClient(base_url=URL, headers=headers, timeout=60) as http,
        Client(streamable_http_client(endpoint, http_client=http)) as client,
    ):
        agent = Agent(client, http)
        await agent.read_catalog()
        await agent.build()
        await agent.dry_run()
        await agent.go_live()


asyncio.run(main())
