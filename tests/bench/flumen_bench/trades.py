"""The VIP bonus workload: trades by members, every other one of whom is over 100 XP."""

from collections.abc import Callable

from .flumen import Flumen, Workflow, example
from .processes import expect

MEMBERS = {f"member{number}@example.com": 150 if number % 2 else 50 for number in range(1000)}
EMAILS = list(MEMBERS)


def records(count: int, batch: int = 0) -> list[dict[str, str]]:
    return [
        {
            "trade_id": f"t{batch}-{number}",
            "email": EMAILS[number % len(EMAILS)],
            "amount": "125.50",
        }
        for number in range(count)
    ]


def csv(count: int, batch: int = 0) -> bytes:
    rows = (",".join(record.values()) for record in records(count, batch))
    return "\n".join(["trade_id,email,amount", *rows]).encode()


def add_members(flumen: Flumen) -> None:
    for email, xp in MEMBERS.items():
        flumen.client.send("PUT", f"/v1/members/{email}", {"fields": {"total_xp": xp}})


def deploy(flumen: Flumen, **trigger_options: str) -> Workflow:
    add_members(flumen)
    bonus = example("vip-bonus")
    bonus["trigger"]["options"].update(trigger_options)
    return flumen.deploy(bonus)


def xp_in(flumen: Flumen) -> Callable[[str], int]:
    return lambda email: int(
        flumen.client.send("GET", f"/v1/members/{email}")["fields"]["total_xp"]
    )


def check_balances(xp_of: Callable[[str], int], trades: int) -> None:
    for email, xp in MEMBERS.items():
        expect(
            f"the XP of {email}",
            xp_of(email),
            xp + (10 * trades // len(MEMBERS) if xp > 100 else 0),
        )
