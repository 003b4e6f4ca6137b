"""Steps that several scenarios use."""

from ..flumen import Json, step

ITEMS = "{{trigger.body.items}}"
NOTHING = step("nothing", "set", value=1)


def loop(*steps: Json, items: object = ITEMS, concurrency: int = 1) -> Json:
    return {**step("each", "loop", items=items, concurrency=concurrency), "steps": steps}


def add_one(email: str, field: str = "xp") -> Json:
    """It fails with `MEMBER_NOT_FOUND` until the member exists."""
    member = {"email": email}
    return step(field, "platform-action", action="add", member=member, field=field, value=1)


def router(left: str, op: str, *rights: str) -> Json:
    """Compares `left` with each of `rights` until one comparison is true."""
    conditions = [{"left": left, "op": op, "right": right} for right in rights]
    branches = [
        {"name": "Yes", "when": {"operator": "OR", "conditions": conditions}, "steps": []},
        {"name": "No", "fallback": True, "steps": []},
    ]
    return {"id": "test", "type": "router", "branches": branches}
