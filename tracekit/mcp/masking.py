"""Make text from traces fit to show: secrets masked first, then hidden characters escaped, then cut."""

from __future__ import annotations

import re
from typing import Any

import msgspec

from tracekit.core.config import Settings
from tracekit.core.formatting import clip, printable
from tracekit.core.jsontext import dumps, plain, valid_text
from tracekit.explain.wording import Quoting
from tracekit.mcp import tokens
from tracekit.report.screening import Screen, without_cut_words

NAME_TOKENS = 80
# A key with its value, in JSON that does not parse: cut short, escaped, or quoted inside a sentence.
_PAIR = re.compile(
    r"""(?P<lead>["'](?P<key>[\w.-]{0,40}(?:pass(?:word|wd|phrase)|secret|key|token|authorization|cv[vc]|cookie))"""
    r"""\\*["'] ?:\s{0,4}(?P<quote>\\*["']))(?P<value>.*?)(?=(?<!\\)(?P=quote)|…|$)""",
    re.IGNORECASE | re.MULTILINE,
)
# A model reads these, and the person who watches it cannot see them.
_INVISIBLE = re.compile("[\u200b\u2060-\u2064\ufeff\U000e0000-\U000e01ef]")
_BEYOND_THE_CUT = 4000


class Masker:
    def __init__(self, settings: Settings) -> None:
        self.screen = Screen(settings, content=True)

    def mask(self, text: str) -> str:
        """All of the text, without its secrets."""
        text = self.screen.name(self.screen.value("", valid_text(text)))
        return _PAIR.sub(lambda pair: pair["lead"] + self.screen.value(pair["key"], pair["value"]), text)

    def line(self, text: str | None, most: int | None = 400) -> str:
        """One line of at most `most` tokens. The text may quote something that has been cut short already."""
        whole = " ".join(_visible(self.strings(text or "")).split())
        start = whole if most is None else tokens.head(whole, most)
        return start + "…" * (start != whole)

    def name(self, text: str | None) -> str:
        return self.line(text, NAME_TOKENS)

    def quote(self, text: str, most: int | None, least: int = 0) -> str:
        """Each line begins with "| ", so that no text can pass for a step or a finding.

        It is cut at `most` tokens, but keeps `least` characters, since the estimate is hard on other scripts.
        """
        whole = _visible(self.mask(text).replace("\r\n", "\n")).strip()
        start = whole if most is None else max(tokens.head(whole, most), whole[:least], key=len)
        rest = f"\n[cut: {len(whole) - len(start):,} more characters]" * (start != whole)
        return "| " + start.replace("\n", "\n| ") + rest

    def json(self, key: str, value: Any, most: int | None) -> str:
        """A value as one line of JSON. `key` is its column, which may give it away as a secret."""
        whole = _visible(dumps(self.strings(self.screen.value(key, plain(value)))))
        start = whole if most is None else tokens.head(whole, most)
        return start + f"[cut: {len(whole) - len(start):,} more characters]" * (start != whole)

    def strings(self, value: Any) -> Any:
        """A copy with every string masked, for code that cuts them: a secret that is cut fits no pattern."""
        if isinstance(value, str):
            return without_cut_words(self.mask(value))
        if isinstance(value, dict):
            return {self.strings(key): self.strings(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return type(value)(map(self.strings, value))
        if isinstance(value, msgspec.Struct):
            return msgspec.structs.replace(value, **self.strings(msgspec.structs.asdict(value)))
        return value

    def quoting(self) -> Quoting:
        """How reasons for failure quote runs."""

        def content(text: str | None, length: int) -> str:
            return clip(self.strings((text or "")[: length + _BEYOND_THE_CUT]), length)

        return Quoting(content, self.strings)


def _visible(text: str) -> str:
    return _INVISIBLE.sub(lambda found: found[0].encode("unicode_escape").decode(), printable(text))
