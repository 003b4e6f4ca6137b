"""Answers each bodiless request after a pause: `slow_receiver.py PORT SECONDS`."""

import asyncio
import contextlib
import sys

PORT, PAUSE = int(sys.argv[1]), float(sys.argv[2])


async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with contextlib.suppress(asyncio.IncompleteReadError, ConnectionError):
        while await reader.readuntil(b"\r\n\r\n"):
            await asyncio.sleep(PAUSE)
            writer.write(b"HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n")


async def serve() -> None:
    await (await asyncio.start_server(answer, "127.0.0.1", PORT, backlog=4096)).serve_forever()


asyncio.run(serve())
