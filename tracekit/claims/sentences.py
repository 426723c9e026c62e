"""Cut a message into the sentences that the agent says in its own voice."""

from __future__ import annotations

import re
from collections.abc import Iterator

import msgspec

# Long answers are read at both ends, where claims stand. This bounds the guard's time.
MAX_TEXT = 40_000
_MAX_SENTENCE = 1200

_NOT_SPEECH = re.compile(
    r"```.*?(?:```|\Z)|<(think|thinking|code|scratchpad|tool_call)>.*?(?:</\1>|\Z)|^[ \t]*>[^\n]*",
    re.DOTALL | re.MULTILINE,
)
# Text that is written for the user to use, after a line that introduces it.
# It starts with the line break, which is found much faster than a line's start.
_DRAFT = re.compile(r"\n(?i:(?:\*\*)?(?:subject|oggetto|asunto|betreff|objet|temat|тема)\s?:)")
_QUOTED = re.compile(
    r'"[^"\n]{1,600}"|“[^”]{1,600}”|„[^“”]{1,600}[“”]|«[^»]{1,600}»|\'(?<!\w\')[^\'\n]{1,600}\'(?!\w)'
)
_BULLET = re.compile(r"\s*(?:[-*•+–✅✔✓☑]\ufe0f?|\d{1,2}[.)])\s+(?:\[x\]\s*)?")
# A full stop after an initial, a title or a small number ends nothing, unless a sentence clearly follows.
_END = re.compile(
    r"[.!?…](?:(?<!\b[A-Z]\.)(?<!\b(?:Mr|Ms|Dr|No|Nr|St|Sr|vs|np)\.)(?<!Mrs\.)(?<!\b\d\.)(?<!\b\d\d\.)[*_)]*\s+"
    r"|(?<=\d\.)\s+(?=(?:I|The|Your|You|It|Is|If|Please|Let|We|A|All|This|Would|Do)\b))"
)


class Sentence(msgspec.Struct, frozen=True):
    text: str  # as written
    speech: str  # with what it quotes reduced to a single word
    is_item: bool
    lead_in: str  # for a list item, the line that opens the list


def sentences(text: str) -> Iterator[Sentence]:
    if len(text) > MAX_TEXT:
        text = f"{text[: MAX_TEXT // 2]}\n{text[-MAX_TEXT // 2 :]}"
    if "`" in text or "<" in text or ">" in text:
        text = _NOT_SPEECH.sub("\n", text)
    if draft := _DRAFT.search(f"\n{text}"):
        text = text[: draft.start()]
    lead_in = ""
    for line in text.splitlines():
        if not (stripped := line.strip()):
            continue
        if stripped[0] == "|":  # A table's row reads like an item: "Label: printed".
            line = "- " + ": ".join(cell.strip() for cell in stripped.strip("|").split("|"))
        bullet = None if line[0].isalpha() else _BULLET.match(line)
        line = line[bullet.end() :] if bullet else line.strip()
        may_quote = '"' in line or "'" in line or not line.isascii()
        masked = _QUOTED.sub(_mask, line) if may_quote else line
        start, last = 0, ""
        inside = masked[:-1]
        may_end = "." in inside or "!" in inside or "?" in inside or "…" in inside
        for end in (*map(re.Match.end, _END.finditer(masked)), len(line)) if may_end else (len(line),):
            if written := line[start:end].strip()[:_MAX_SENTENCE]:
                last = written if masked is line else masked[start:end].strip()[:_MAX_SENTENCE]
                yield Sentence(written, last, bool(bullet), lead_in if bullet else "")
            start = end
        if not bullet:
            lead_in = last


def _mask(match: re.Match[str]) -> str:
    """A quoted name stays readable as one word; a quoted sentence must not be read at all."""
    inner = match[0][1:-1]
    if " " not in inner.strip():
        return f" {inner} "
    return " " + "_" * len(inner) + " "
