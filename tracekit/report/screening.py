"""What a page may show of the content of runs."""

from __future__ import annotations

import os
import re
from collections.abc import Collection
from typing import Any
from urllib.parse import quote

from tracekit.checks import registry
from tracekit.core.config import Settings
from tracekit.core.formatting import clip
from tracekit.core.jsontext import as_dict, as_text
from tracekit.explain.wording import Quoting
from tracekit.privacy.plain_names import is_argument_name, is_label
from tracekit.privacy.policy import masker

_CUT_WORD = re.compile(r"(?<![!#-~])[!#-~]++(?=…)")  # ASCII only, or it would take a whole Chinese sentence
_MAY_BE_SECRET = re.compile(r"[\d@]")
_PLACEHOLDER = re.compile(r"\{(trace_id|run_id|conversation_id)\}")
_FOLDERS = re.compile(r"""(?<![^\s'"(=])(?:[A-Za-z]:)?(?:[/\\]+[^\s'"/\\]+)+[/\\]+""")
_LEFT_OUT = "[left out]"
_BEYOND_THE_CUT = 4000  # Masked too, so that cutting a secret short cannot hide it from the patterns.


def without_cut_words(text: str) -> str:
    """A secret that was cut short fits no pattern, so a cut word with a digit or an @ is left out."""
    return _CUT_WORD.sub(lambda word: "" if _MAY_BE_SECRET.search(word[0]) else word[0], text)


class Screen:
    def __init__(self, settings: Settings, content: bool) -> None:
        self.has_content = content
        self._masker = masker(settings.redact)
        self._mask = self._masker.text
        self._url = settings.trace_url
        home = os.path.expanduser("~")  # noqa: PTH111 (Path.home raises where there is no home)
        # A home such as /root names nobody, and is as likely to be that of the agent's sandbox.
        self._home = (
            re.compile(rf"(?<![\w.]){re.escape(home)}(?![\w-]|\.\w)") if home.count(os.sep) > 1 else None
        )

    def name(self, text: str) -> str:
        """The text with secrets masked, and with ~ for the home folder of whoever makes the page."""
        return self._mask(self._home.sub("~", text) if self._home else text)

    def person(self, name: str) -> str:
        """A user's name, which is content."""
        return self.name(name) if self.has_content else ""

    def value(self, key: str, value: Any) -> Any:
        """A JSON value with secrets masked, also those that only their key gives away."""
        return self._masker.value(value, key)

    def content(self, text: str | None, length: int) -> str:
        """The start of a message, arguments or a result, with secrets masked."""
        if not text or not self.has_content:
            return ""
        masked = self.name(text[: length + _BEYOND_THE_CUT]).strip()
        return masked if len(masked) <= length else f"{masked[:length]}…"

    def quoting(self, tools: Collection[str] | None = None) -> Quoting:
        """How reasons for failure quote runs. What they are given may have been cut short already.

        With `tools`, any other name is shown only if it is plain, since an argument's name can be data.
        So can the value in "tag = value".
        """

        def name(text: str) -> str:
            if tools is not None and text and text not in tools:
                key, equals, value = text.partition(" = ")
                value = value if not value or is_label(key, value) else _LEFT_OUT
                text = f"{key if is_argument_name(key) else _LEFT_OUT}{equals}{value}"
            return without_cut_words(self.name(text))

        def content(text: str | None, length: int) -> str:
            return clip(
                self.content(text and without_cut_words(text[: length + _BEYOND_THE_CUT]), length), length
            )

        return Quoting(content=content, name=name)

    def message(self, text: str, check_id: str, is_about_one_run: bool, tool: str | None = None) -> str:
        """A finding's message. Without content, the check's title stands in for one that may quote a run."""
        check = registry.all_checks().get(check_id)
        if self.has_content or (check and check.is_built_in and not is_about_one_run):
            return without_cut_words(self.name(text))
        return self.name((check.title if check else check_id) + (f" ({tool})." if tool else "."))

    def finding(self, row: dict[str, Any]) -> str:
        """The message of a row of `findings`."""
        tool = as_text(as_dict(row["evidence"]).get("tool"))
        return self.message(row["message"], row["check"], row["run_id"] is not None, tool)

    def reason(self, text: str, check_ids: list[str], crashed: bool) -> str:
        """Why checks were not evaluated. An exception or a user's check may quote a run."""
        if self.has_content or (not crashed and all(registry.named(id).is_built_in for id in check_ids)):
            return self.name(_FOLDERS.sub("", text) if crashed else text)
        return "`tracekit diagnose` gives the reason"

    def url(self, run: dict[str, object]) -> str | None:
        """The run in the team's own trace viewer."""
        if not self._url:
            return None
        return _PLACEHOLDER.sub(lambda found: quote(str(run[found[1]] or ""), safe=""), self._url)
