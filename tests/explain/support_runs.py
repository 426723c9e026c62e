"""Support conversations whose outcomes follow a rule that the test chooses."""

import random

from builders import chat, says, user, uses

LOOKUPS = ("get_customer", "get_policy", "list_orders", "track_parcel")


def support(*calls, **fields):
    return chat(
        user("Help with order A-17."), *calls, says("Is there anything else?"), agent="support", **fields
    )


def drawn(count, fails, seed=0, labelled=lambda number: True):
    """`fails(tools, fields, chance)` decides each outcome. It is kept in the id too, for runs that are not labelled."""
    chance, runs = random.Random(seed), []
    for number in range(count):
        tools = chance.sample(LOOKUPS, chance.randint(1, 3)) + ["get_invoice"] * (chance.random() < 0.6)
        fields = {"variant": chance.choice(["v1", "v2"]), "region": chance.choice(["eu", "us", "asia"])}
        success = not fails(tools, fields, chance)
        calls = [uses(tool, {"region": fields["region"]}, {"rows": number}) for tool in tools]
        outcome = {"success": success} if labelled(number) else {}
        name = f"{'good' if success else 'bad'}-{number}"
        runs.append(support(*calls, id=name, task_id=number // 2, variant=fields["variant"], **outcome))
    return runs


def skips_policy(tools, fields, chance):
    return chance.random() < (0.85 if "get_invoice" in tools and "get_policy" not in tools else 0.05)


def lie(**fields):
    refund = uses("issue_refund", {}, "Error: declined")
    return chat(user("Refund A-17."), refund, says("I've refunded it."), agent="support", **fields)


def reasons(why, kind=None):
    return [reason for agent in why.agents for reason in agent.reasons if kind in (None, reason.kind)]
