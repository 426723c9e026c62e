"""A page as plain data, so that each output format escapes text in one place."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from tracekit.core.formatting import money, plural

if TYPE_CHECKING:
    from tracekit.report.charts import AnyChart


_FIGURE = re.compile(r"[-+<>]?\$?\d[\d,.]{0,10}(?!\w)|–|$")


@dataclass(frozen=True)
class Link:
    text: str
    target: str  # "#anchor" within the page, or a web address


@dataclass(frozen=True)
class Badge:
    text: str
    tone: str = ""  # error, warning, info or good


@dataclass(frozen=True)
class Strong:
    text: str


@dataclass(frozen=True)
class Code:
    text: str


@dataclass(frozen=True)
class More:
    """A few words that open to show a longer line. Only HTML has it."""

    text: str
    line: Line


Piece = str | Link | Badge | Strong | Code | More
Line = Piece | Sequence[Piece]
Role = Literal["user", "agent", "tool", "input"]  # input: what a program, not a person, gave the agent


@dataclass(frozen=True)
class Heading:
    text: str
    level: int = 2
    anchor: str | None = None


@dataclass(frozen=True)
class Text:
    line: Line
    tone: str = ""  # lead, quiet, quote or code


@dataclass(frozen=True)
class Items:
    """A list. Each item is a few lines."""

    items: Sequence[Sequence[Line]]
    numbered: bool = False


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[Line]]


@dataclass(frozen=True)
class Figures:
    """Headline numbers: a label, a value and a remark for each."""

    figures: Sequence[tuple[str, str, str]]


@dataclass(frozen=True)
class Picture:
    """A chart, which is only drawn for HTML, and the same in words."""

    title: str
    description: str
    draw: Callable[[], AnyChart]
    note: str | None = None  # shown under the chart in place of the description


@dataclass(frozen=True)
class Ticket:
    title: Line
    lines: Sequence[Line]


@dataclass(frozen=True)
class Tickets:
    """A numbered list of things to do. A phone shows only their titles until one is opened."""

    heading: str
    tickets: Sequence[Ticket]


@dataclass(frozen=True)
class Overview:
    """A picture, tickets and figures, which a wide screen shows side by side."""

    blocks: Sequence[Picture | Tickets | Figures]


@dataclass(frozen=True)
class Fault:
    """Names what is wrong with the step below it. A link to it gets a way back."""

    line: Line
    anchor: str
    tone: str = ""
    footer: Line = ()
    evidence: Sequence[Text] = ()


@dataclass(frozen=True)
class Step:
    """A row of a transcript. `bar` gives its start and length as shares of the run."""

    role: Role
    speaker: str
    facts: str
    body: Sequence[str]
    colour: int = 0  # tells the agents of one run apart
    depth: int = 0
    bar: tuple[float, float] | None = None
    failed: bool = False
    faults: Sequence[Fault] = ()
    part_of: Sequence[str] = ()  # faults that are named at another step
    anchor: str | None = None


@dataclass(frozen=True)
class Fold:
    """Blocks that HTML shows on request, or when a link leads to them."""

    summary: Line
    blocks: Sequence[Block]
    anchor: str | None = None


Block = Heading | Text | Items | Table | Figures | Picture | Fault | Step | Fold | Tickets | Overview


@dataclass
class Document:
    title: str
    blocks: list[Block] = field(default_factory=list)


def pieces(line: Line) -> Sequence[Piece]:
    return [line] if isinstance(line, str | Link | Badge | Strong | Code | More) else line


def plain(line: Line) -> str:
    shown = (piece for piece in pieces(line) if not isinstance(piece, More))
    return "".join(piece if isinstance(piece, str) else piece.text for piece in shown)


def numeric_columns(table: Table) -> list[bool]:
    """Which columns hold figures, and so line up on the right."""
    return [
        at > 0 and all(len(text := plain(row[at])) <= 24 and _FIGURE.match(text) for row in table.rows)
        for at in range(len(table.header))
    ]


def waste(dollars: float | None, tokens: float | None) -> str:
    return money(dollars) if dollars else plural(tokens, "token") if tokens else ""


def known(value: Any, formatter: Callable[[Any], str]) -> str:
    return "–" if value is None else formatter(value)
