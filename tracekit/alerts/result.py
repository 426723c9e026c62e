"""What a look for alerts found and sent."""

from __future__ import annotations

from datetime import datetime
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from tracekit.alerts.problems import Kind


class Alert(msgspec.Struct, kw_only=True):
    """One thing to say: that a problem began or ended, or the summary of a week."""

    id: str
    kind: Kind
    status: Annotated[
        Literal["open", "cleared", "closed"],
        Meta(description="A problem is closed once it has lasted so long that it counts as usual."),
    ]
    agent: str | None
    title: str
    details: str
    advice: str
    began_at: datetime
    example_run: str | None
    example_url: str | None
    quote: Annotated[str | None, Meta(description="From the example, if content was asked for.")]
    url: Annotated[str, Meta(description="The runs behind it, in the explorer.")]


class Delivery(msgspec.Struct):
    """One message to one destination, which is named by its place and service since its URL is a secret."""

    destination: str
    alerts: int
    error: str | None


class Mute(msgspec.Struct):
    """`target` is an alert's id or an agent's name."""

    target: str
    until: datetime | None


class Alerted(msgspec.Struct, kw_only=True):
    """The result of `Store.alert`.

    Attributes:
        alerts: What is new at this look, and what is being sent again after a failed delivery.
        deliveries: One entry for each destination that had something to get, with its `error` if that failed.
        open: Every problem that has not cleared, as it was when it began.
        mutes: The mutes in force.
        problems: What went wrong: failed deliveries, and rules that could not be applied.
        notes: What else is worth knowing about this look.

    Example:
        for alert in store.alert(dry_run=True).alerts:
            print(alert.status, alert.agent, alert.title)
    """

    alerts: list[Alert]
    deliveries: list[Delivery] = []
    open: list[Alert]
    mutes: list[Mute]
    problems: list[str] = []
    notes: list[str] = []

    def to_dict(self) -> dict[str, Any]:
        """What `tracekit alert --json` prints."""
        return dict(msgspec.to_builtins(self))
