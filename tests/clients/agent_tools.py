"""An assistant calls workflows by name, with the official Python client over HTTP.

agent_tools.mjs is its twin.
"""

import asyncio
import json
import os

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client


async def call(client, tool, *, fails=False, **arguments):
    result = await client.call_tool(tool, arguments)
    assert bool(result.is_error) == fails, result.content[0].text
    return json.loads(result.content[0].text)


async def finish(client, result):
    run_id = result["run_id"]
    while result["status"] in ("queued", "running", "waiting"):
        result = await call(client, "get_run", run_id=run_id, wait=True)
    assert result["status"] == "succeeded", result
    return result["output"]


async def journey(client, http):
    names = [tool.name for tool in (await client.list_tools()).tools]
    assert sorted(names[5:]) == ["echo_file", "echo_json", "echo_text", "slow"]

    for tool, arguments, data in [
        ("echo_text", {"text": "héllo"}, "héllo"),
        ("echo_json", {"json": {"id": 2**53 + 1}}, {"id": 2**53 + 1}),
        ("echo_file", {"filePath": "notes.md", "data": "# Notes"}, "# Notes"),
    ]:
        assert (await finish(client, await call(client, tool, **arguments)))["data"] == data

    refusal = await call(client, "run_workflow", fails=True, workflow_id=os.environ["HIDDEN_ID"])
    assert refusal["code"] == "NOT_EXPOSED"
    assert "total (a code step)" in refusal["message"]

    first = await call(client, "slow", text="once")
    second = await call(client, "slow", text="once")
    assert first["status"] == "running"
    assert (second["status"], second["run_id"]) == ("already_running", first["run_id"])
    signalled = await http.post(
        f"{os.environ['SLOW_RUNS_URL']}/{first['run_id']}/signal",
        headers={"authorization": f"Bearer {os.environ['OWNER_KEY']}"},
        json={"signal": "go", "data": "done"},
    )
    signalled.raise_for_status()
    assert await finish(client, first) == "done"


async def main():
    headers = {"authorization": f"Bearer {os.environ['FLUMEN_API_KEY']}"}
    endpoint = f"{os.environ['FLUMEN_URL']}/v1/agents/mcp"
    async with (
        httpx2.AsyncClient(headers=headers, timeout=60) as http,
        Client(streamable_http_client(endpoint, http_client=http)) as client,
    ):
        await journey(client, http)


asyncio.run(main())
