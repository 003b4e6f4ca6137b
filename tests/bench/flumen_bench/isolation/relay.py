"""A mock mail relay, in a process of its own: `relay PORT LOG`.

It takes half a second over each message, whoever sent it, and adds its recipient to the log.
"""

import asyncio
import contextlib
import sys
from typing import TextIO

SECONDS_PER_MESSAGE = 0.5


async def serve(port: int, log: TextIO) -> None:
    async def converse(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer), contextlib.suppress(EOFError, ConnectionError):
            writer.write(b"220 Ready\r\n")
            recipient = ""
            while (line := (await reader.readuntil(b"\r\n")).decode().lower()) != "quit\r\n":
                if line.startswith("rcpt"):
                    recipient = line.partition("<")[2].partition(">")[0]
                elif line.startswith("data"):
                    writer.write(b"354 Go on\r\n")
                    await reader.readuntil(b"\r\n.\r\n")
                    await asyncio.sleep(SECONDS_PER_MESSAGE)
                    log.write(f"{recipient}\n")
                writer.write(b"250 OK\r\n")
            writer.write(b"221 Goodbye\r\n")

    await (await asyncio.start_server(converse, "127.0.0.1", port, backlog=4096)).serve_forever()


if __name__ == "__main__":
    with open(sys.argv[2], "a", buffering=1) as file:
        asyncio.run(serve(int(sys.argv[1]), file))
