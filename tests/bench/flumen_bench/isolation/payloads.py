"""Data of a given size, which is the same each time."""

import base64
import random


def json_rows(size: int) -> bytes:
    """A JSON list of small objects, of at most `size` bytes. Parsed, it takes far more."""
    row = b'{"id":%d,"sku":"A-%03d","qty":%d,"ok":true}'
    count = (size - 1) // (len(row % (100_000, 0, 0)) + 1)
    return b"[%b]" % b",".join(row % (100_000 + n, n % 1000, n % 10) for n in range(count))


def text(size: int) -> str:
    """Random letters and digits, so that compression cannot make it small."""
    return base64.b64encode(random.Random(size).randbytes(size), b"xy").decode()[:size]


def numbered_csv(count: int) -> bytes:
    return "\n".join(["id,qty", *(f"{number},1" for number in range(count))]).encode()
