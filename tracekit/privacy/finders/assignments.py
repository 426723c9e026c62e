"""Secrets that only their name gives away: in settings, shell commands, URLs, source code and sentences.

After such a name there may as well be a variable or an ordinary word. The more the place looks like a
setting, the less the value has to look like a secret.
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator

from tracekit.privacy.finders.base import COLOUR, MARKED, UNSPACED, WIDE_PUNCTUATION, Found
from tracekit.privacy.finders.credentials import SCHEME

_CLEAR_NAME = r"pass(?:word|wd|phrase)|secret(?:[_-]?(?:access[_-]?)?key)?|api[_-]?key|private[_-]?key"
_NAME = rf"(?ai:(?P<clear>{_CLEAR_NAME})|(?P<code>cv[vc])|authorization|cookie|(?<!next_)(?<!page_)token)"
_FLAG = r"--(?!no-|ask-|prompt-|(?:next|page)-token)(?:[A-Za-z0-9]{1,20}[_-]){0,4}"
SECRET_NAME = re.compile(rf"{_NAME}$")
SECRET_FLAG = re.compile(rf"{_FLAG}{_NAME}")

# The last word of each name. Each starts with a fixed, rare letter, which makes the search many times faster.
_ENDS = r'(?![a-z0_]|\\*+": ?null,)'
_FOLDED_NAMES = [
    re.compile(f"{name}{_ENDS}".encode())
    for name in (
        r"k(?:en(?<=token)|ie(?<=cookie)|ey(?:(?<=[its]key)|(?<=tekey)|(?<=[its]_key)|(?<=te_key)))",
        r"pass(?:word|wd|phrase)",
        r"c(?:ret(?<=secret)|v[vc])",
        r"zation(?<=authorization)",
    )
]

_GAP = rf"[ \t{COLOUR}]{{0,80}}+"
_QUOTE = r"\\{0,7}[\"']"
_LINK = re.compile(
    rf"{COLOUR}*+(?:{_QUOTE}(?P<subscript>\])?)?(?P<link>{_GAP}(?::=|=>|[:=：]){_GAP}| is(?: |(?={_QUOTE})){COLOUR}*+"
    rf"|(?P<space> {COLOUR}*+|(?<=[\"']), ?(?={_QUOTE})))(?P<quote>{_QUOTE}|[“「])?{COLOUR}*+"
)
_NAMED = re.compile(rf"{_NAME}(?![A-Za-z0-9_])")
_AFTER_DASHES = re.compile(rf"(?<![\w-]){_FLAG}\Z", re.ASCII)
_CLOSING_QUOTE = {"“": "”", "「": "」"}
_STOPS = rf"\s\"',;&)\\{COLOUR}{MARKED}{WIDE_PUNCTUATION}"
_BARE = re.compile(rf"[^{_STOPS}{UNSPACED}]+")
_BARE_UNSPACED = re.compile(rf"[^{_STOPS}]+")
_JUDGED = 200  # Only so much of a value is looked at, so that a long one costs nothing until it is taken.

_NOT_A_VALUE = re.compile(
    rf"\[|{SCHEME}[ {COLOUR}]|\$\{{|\$\(|(?:\$[A-Z_]+|%s)(?![^{_STOPS}])|\{{\{{|\{{[a-z_.]+\}}|<[A-Za-z_ -]+>|%\(",
    re.ASCII,
)
_CODE = re.compile(r"(?:self|this|cls)\.|(?=[A-Za-z]*[_.])[A-Za-z_][A-Za-z_.]*[(\[]")
_UNLIKE_A_WORD = re.compile(r".{0,40}[\d_!@#$%^*-]")
_WORD = re.compile(r"[^\W\d_]+(?:[+/~?=]+[^\W\d_]*)*")
_VARIABLE_OR_TYPE = re.compile(r"[a-z]\w*(?:Pass|Pwd|Secret|Token)\w*|\w+(?:Key|Str|Bytes|Field|Type)")
_INNER_CAPITAL = re.compile(r"[a-z][A-Z]")
_LINE_END = re.compile(rf"[ \t{COLOUR}]{{0,80}}+(?:[\r\n#]|\Z)")
_ORDINARY = re.compile(
    r"(?i)none|null|nil|true|false|yes|no|undefined|str|string|text|bytes|bool|boolean|number|object|unknown"
    r"|required|optional|missing|invalid|incorrect|expired|changed|updated|hidden|redacted|empty|default"
)
_ABOUT_A_FLAG = re.compile(
    r"(?:options?|flags?|arguments?|parameters?|switch|value|to|and|or|is|are|was|for|with|in|on|if|as|when|instead"
    r"|the|a|not|must|can|will|should|may|requires|takes|sets|[A-Z_]+)[.:]?|[-|<>].*"
)


def may_hold(text: str, folded: bytes) -> bool:
    return any(map(re.Pattern.search, _FOLDED_NAMES, itertools.repeat(folded)))


def find(text: str, blanked: str) -> Iterator[Found]:
    done = 0
    for name in _NAMED.finditer(blanked):
        link = _LINK.match(blanked, name.end()) if name.start() >= done else None
        if link and (end := _value_end(blanked, name, link)):
            done = end
            yield link.end(), end, text[link.end() : end]


def _value_end(text: str, name: re.Match[str], link: re.Match[str]) -> int | None:
    """Where the value after a name ends, if it is a secret."""
    start = link.end()
    is_flag = bool(_AFTER_DASHES.search(text, max(0, name.start() - 90), name.start()))
    if (link["space"] and not is_flag) or (link["subscript"] and not link["quote"]):
        return None
    if _NOT_A_VALUE.match(text, start, start + _JUDGED):
        return None
    if link["quote"] and (value := _quoted(text, start, link["quote"])):
        if link["space"] and value.startswith("-"):
            return None
        is_long_enough = len(value) >= (3 if name["clear"] or name["code"] else 6)
        if is_flag or (is_long_enough and (name["clear"] or " " not in value)):
            return None if _ORDINARY.fullmatch(value) else start + len(value)
    # A value may start in an unspaced script only where no sentence can.
    bare = _BARE_UNSPACED if link["link"] == "=" and not _BARE.match(text, start, start + 1) else _BARE
    head = bare.match(text, start, start + _JUDGED)
    if head and _is_secret(head, name, link, is_flag) and (whole := bare.match(text, start)):
        return whole.end()
    return None


def _quoted(text: str, start: int, quote: str) -> str | None:
    """The text up to the closing quote. None if the first quote seems to close a string, as in `input("Key: ")`."""
    closing = _CLOSING_QUOTE.get(quote, quote)
    end = text.find(closing, start, start + _JUDGED)
    while end > start and text[end - 1] == "\\":
        end = text.find(closing, end + 1, start + _JUDGED)
    value = text[start:end].rstrip(COLOUR) if end > start else ""
    if not value or value[0] in " \t),;+.:]}" or "\n" in value or MARKED in value:
        return None
    return value


def _is_secret(head: re.Match[str], name: re.Match[str], link: re.Match[str], is_flag: bool) -> bool:
    value, text = head[0], head.string
    if _ORDINARY.fullmatch(value) or (not link["quote"] and _CODE.match(value)):
        return False
    if link["space"]:
        return value[0].isascii() and not _ABOUT_A_FLAG.fullmatch(value.rstrip("`]"))
    if name["code"] and re.fullmatch(r"[0-9]{3,4}", value):
        return True
    if len(value) >= 6 and _UNLIKE_A_WORD.match(value):
        return True
    is_tight = link["link"].strip(COLOUR) == "="
    in_query = text.endswith(("?", "&", ";"), 0, name.start())
    if is_tight and (is_flag or in_query or name[0].isupper()):  # Capitals: a variable of the environment
        return len(value) >= 3 and value[0] not in "=`"
    if not name["clear"] or len(value) < 6 or not _WORD.fullmatch(value):
        return False
    is_setting = ":" in link["link"] and name[0].isupper()
    if not is_setting and (value.lower() == name[0].lower() or _VARIABLE_OR_TYPE.fullmatch(value)):
        return False
    if _INNER_CAPITAL.search(value):
        return True
    if is_tight:
        return not text.startswith((",", ")"), head.end())  # A keyword argument
    return not link["link"].startswith((" is", "= ")) and bool(_LINE_END.match(text, head.end()))
