"""What a page may show of the content of runs."""

from __future__ import annotations

import re
from urllib.parse import quote

from tracekit.core.config import Settings
from tracekit.privacy.policy import masker

_QUOTED = re.compile(r'".*(?:"|$)', re.DOTALL)
# The stump of a secret that a quote's end cut short no longer fits its pattern.
_STUMP = re.compile(r'(?<![^\s"])[^\s"]*[\d@][^\s"]*(?=…")')
_PLACEHOLDER = re.compile(r"\{(trace_id|run_id|conversation_id)\}")
_BEYOND_THE_CUT = 4000  # Masked too, so that cutting a secret short cannot hide it from the patterns.


class Screen:
    def __init__(self, settings: Settings, content: bool) -> None:
        self.has_content = content
        self.name = masker(settings.redact).text
        self._url = settings.trace_url

    def content(self, text: str | None, length: int) -> str:
        """The start of a message, arguments or a result, with secrets masked."""
        if not text or not self.has_content:
            return ""
        masked = self.name(text[: length + _BEYOND_THE_CUT]).strip()
        return masked if len(masked) <= length else f"{masked[:length]}…"

    def message(self, text: str) -> str:
        """A finding's message, which holds content only between double quotes."""
        if not self.has_content:
            text = _QUOTED.sub(
                lambda found: '"…"' + found[0].rpartition('"')[2] * (found[0].count('"') > 1), text
            )
        return _STUMP.sub("", self.name(text))

    def url(self, run: dict[str, object]) -> str | None:
        """The run in the team's own trace viewer."""
        if not self._url:
            return None
        return _PLACEHOLDER.sub(lambda found: quote(str(run[found[1]] or ""), safe=""), self._url)
