"""Calls a webhook ten times a second, in a process of its own: `caller PORT PATH KEY LOG`.

A slow answer does not hold back the next call. Each call adds two lines to the log: `NUMBER TIME`
when it begins, and `NUMBER TIME OUTCOME` when it ends. Times are of the monotonic clock.
"""

import asyncio
import itertools
import json
import sys
import time
from typing import TextIO

INTERVAL_SECONDS = 0.1


async def keep_calling(port: int, path: str, key: str, log: TextIO) -> None:
    request = (
        f"POST {path} HTTP/1.1\r\nhost: 127.0.0.1:{port}\r\nx-api-key: {key}\r\n"
        "content-type: application/json\r\ncontent-length: 2\r\nconnection: close\r\n\r\n{}"
    ).encode()

    async def call_and_log(number: int) -> None:
        log.write(f"{number} {time.monotonic()}\n")
        outcome = await call(port, request)
        log.write(f"{number} {time.monotonic()} {outcome}\n")

    began = time.monotonic()
    async with asyncio.TaskGroup() as calls:
        for number in itertools.count():
            await asyncio.sleep(began + number * INTERVAL_SECONDS - time.monotonic())
            calls.create_task(call_and_log(number))


async def call(port: int, request: bytes) -> str:
    """Gives `succeeded`, or else a few words on what went wrong."""
    try:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        try:
            writer.write(request)
            head, _, body = (await reader.read()).partition(b"\r\n\r\n")
        finally:
            writer.close()
        status, answer = int(head[9:12]), json.loads(body)
    except (OSError, ValueError):
        return "lost their connection"
    if status == 202:
        return "were told to poll"
    if status != 200:
        return f"got {status} {answer.get('code')}"
    if error := answer.get("error"):
        return f"failed with {error['code']}"
    return str(answer["status"])


if __name__ == "__main__":
    with open(sys.argv[4], "a", buffering=1) as file:
        asyncio.run(keep_calling(int(sys.argv[1]), sys.argv[2], sys.argv[3], file))
