"""Secrets that only their name gives away: in settings, shell commands, URLs, source code and sentences.

After such a name there may as well be a variable or an ordinary word. The more the place looks like a
setting, the less the value has to look like a secret.
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator

from tracekit.privacy.finders.base import COLOUR, MARKED, UNSPACED, WIDE_PUNCTUATION, Found, names_in
from tracekit.privacy.finders.credentials import SCHEME
from tracekit.privacy.finders.hints import FOREIGN_WORDS

_CLEAR_NAME = r"pass(?:word|wd|phrase)|secret(?:[_-]?(?:access[_-]?)?key)?|api[_-]?key|private[_-]?key"
_SHORT_NAME = r"(?:db|sql|smtp|mail|redis|ftp|proxy|admin|root|user)[_-]?(?:pass|pwd)"
_SUFFIX = r"(?:[_-]?(?:prod(?:uction)?|dev|test|staging|live|base|confirm(?:ation)?|[0-9]{1,2}))?"
_OTHER_KEY = r"(?:api|secret) key|(?:access|encryption|signing|master|subscription)[_-]?key"
# Tokens for paging, a tokenizer's own, and limits are no secrets.
_TOKEN = (
    "".join(rf"(?<!{word})(?<!{word}[_-])" for word in ("next", "page"))
    + r"(?<![eb]os_)(?<!pad_)(?<!max_)token"
)
_NAME = (
    rf"(?ai:{_OTHER_KEY}|(?P<clear>(?:{_CLEAR_NAME}|{_SHORT_NAME}){_SUFFIX})|(?P<code>cv[vc])"
    rf"|(?<!prior.)authorization|(?P<cookie>cookie)|{_TOKEN})"
)
_FLAG = r"--(?!no-|ask-|prompt-|(?:next|page)-token)(?:[A-Za-z0-9]{1,20}[_-]){0,4}"
SECRET_NAME = re.compile(rf"(?:{_NAME}|[Pp]asswort|[Cc]ontraseña|{'|'.join(FOREIGN_WORDS)})$")
SECRET_FLAG = re.compile(rf"{_FLAG}{_NAME}")

# The last word of each name here and in `hints`. Each starts with a fixed, rare letter, which makes the search many
# times faster.
_ENDS = _SUFFIX + r'(?![a-z0_]|\\*+": ?null,)'
_FOLDED_NAMES = [
    re.compile(f"{name}{_ENDS}".encode())
    for name in (
        r"k(?:en(?<=token)|ie(?<=cookie)|ey(?:(?<=[itsngr]key)|(?<=tekey)|(?<=[itsngr][_ ]key)|(?<=te[_ ]key)))",
        r"p(?:ass(?:wor[dt]|wd|phrase|e(?<=de passe)|(?<=[_blpsyntr]pass)|(?=[\\\"']*+ ?[:=]))|wd)",
        r"c(?:ret(?<=secret)|v[vc]|ontrase(?=[?\\]))",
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
_WORDS = (b"pass", b"pwd", b"secret", b"key", b"token", b"cvv", b"cvc", b"authorization", b"cookie")
_AFTER_DASHES = re.compile(rf"(?<![\w-]){_FLAG}\Z", re.ASCII)
_CLOSING_QUOTE = {"“": "”", "「": "」"}
_STOPS = rf"\s\"',;&)\\{COLOUR}{MARKED}{WIDE_PUNCTUATION}"
_BARE = re.compile(rf"[^{_STOPS}{UNSPACED}]+")
_BARE_UNSPACED = re.compile(rf"[^{_STOPS}]+")
_UP_TO_SPACE = re.compile(r"\S+")
_JUDGED = 200  # Only so much of a value is looked at, so that a long one costs nothing until it is taken.

_NOT_A_VALUE = re.compile(
    rf"\[|{SCHEME}[ {COLOUR}]|\$\{{|\$\(|(?:\$[A-Z_]+|\$[a-z]+_[a-z_]+|%s|\*+)(?![^{_STOPS}])"
    rf"|\{{\{{|\{{[a-z_.]+\}}|<[A-Za-z_ -]+>|%\(",
    re.ASCII,
)
_CODE = re.compile(r"(?:self|this|cls)\.|(?=[A-Za-z]*[_.])[A-Za-z_][A-Za-z_.]*[(\[]")
_CALL = re.compile(r"[A-Za-z]\w*(?:\.\w+)*\((?:[a-z_][\w.]*(?:\[.*|\(.*)?)?$", re.ASCII)
_UNLIKE_A_WORD = re.compile(r".{0,40}[\d_!@#$%^*-]")
_WORD = re.compile(r"[^\W\d_]+(?:[+/~?=]+[^\W\d_]*)*")
_VARIABLE_OR_TYPE = re.compile(r"[a-z]\w*(?:Pass|Pwd|Secret|Token)\w*|\w+(?:Key|Str|Bytes|Field|Type)")
_INNER_CAPITAL = re.compile(r"[a-z][A-Z]")
_LINE_END = re.compile(rf"[ \t{COLOUR}]{{0,80}}+(?:[\r\n#]|\Z)")
_COMPOUND = re.compile(r"[A-Za-z]+-[a-z]+[.!?]?")  # "The password is case-sensitive."
_IDENTIFIER = re.compile(
    r"(?P<owner>(?:[A-Za-z_]+\.)+)?[A-Za-z_]*?(?i:pass(?:word|wd)?|secret|key|token)(?P<index>s?\[.*)?"
)
_DECLARED = re.compile(r"(?:\b(?:self|this)\.|\b(?:const|let|var) )\w*\Z")
_OPENS_LINE = re.compile(r"(?:\A|\n)[ \t]*+(?:export |- )?[\w.-]*\Z")
# In a file of settings, a comma or an ampersand is part of the value, unless another setting follows it.
_REST_OF_LINE = re.compile(rf"(?:[,;&)]{{1,3}}+[^{_STOPS}{UNSPACED}=:]{{1,60}}+){{1,8}}+(?=\r?\n|\Z)")
_NEXT_COOKIE = re.compile(rf"; ?(?!(?i:expires|max-age|domain|path)=)[\w.-]{{1,60}}+=({_BARE.pattern})")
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
    for name in names_in(blanked, _NAMED, _WORDS):
        link = _LINK.match(blanked, name.end()) if name.start() >= done else None
        if not link:
            continue
        if end := _value_end(blanked, name, link):
            done = end
            yield link.end(), end, text[link.end() : end]
        if name["cookie"] and ":" in link["link"]:
            for start, end in _later_cookies(blanked, max(done, link.end())):
                done = end
                yield start, end, text[start:end]


def _later_cookies(text: str, start: int) -> Iterator[tuple[int, int]]:
    """The values after the first in a Cookie header, unless they are settings such as `theme=dark`."""
    cookie = _BARE.match(text, start, start + _JUDGED)
    at = cookie.end() if cookie else start
    while cookie := _NEXT_COOKIE.match(text, at):
        at = cookie.end()
        if len(cookie[1]) >= 8 and _UNLIKE_A_WORD.match(cookie[1]):
            yield cookie.span(1)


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
    rest = head and name["clear"] and _REST_OF_LINE.match(text, head.end())
    if rest and not link["quote"] and _OPENS_LINE.search(text, max(0, name.start() - 90), name.start()):
        line = _UP_TO_SPACE.match(text, start, rest.end())
        if line and _is_secret(line, name, link, is_flag):
            return line.end()
    if head and _is_secret(head, name, link, is_flag) and (whole := bare.match(text, start)):
        return whole.end() - (link["link"].startswith(" is") and whole[0].endswith("."))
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


def _is_code(value: str, link: str) -> bool:
    return bool(_CODE.match(value) or (link == " = " and _CALL.match(value)))


def _is_variable(head: re.Match[str], name: re.Match[str], link: re.Match[str]) -> bool:
    """Whether the value is code that names a secret, as in `api_key=settings.API_KEY`.

    `my_password` may as well be a weak password, so something around it must be like code too.
    """
    identifier, text, joint = _IDENTIFIER.fullmatch(head[0]), head.string, link["link"]
    if not identifier or link["quote"] or joint.startswith(" is") or (joint == "=" and name[0].isupper()):
        return False
    is_argument = text.startswith((",", ")"), head.end())
    if identifier["index"] or identifier["owner"]:
        return is_argument or joint == " = " or "_" in head[0] or not head[0].islower()
    if joint == " = ":
        return bool(not name["clear"] or _DECLARED.search(text, max(0, name.start() - 60), name.start()))
    return is_argument and (joint == "=" or head[0] == name[0])


def _is_secret(head: re.Match[str], name: re.Match[str], link: re.Match[str], is_flag: bool) -> bool:
    value, text = head[0], head.string
    if _ORDINARY.fullmatch(value) or (not link["quote"] and _is_code(value, link["link"])):
        return False
    if link["space"]:
        return value[0].isascii() and not _ABOUT_A_FLAG.fullmatch(value.rstrip("`]"))
    if name["code"] and re.fullmatch(r"[0-9]{3,4}", value):
        return True
    if link["link"].startswith(" is") and _COMPOUND.fullmatch(value):
        return False
    if not is_flag and _is_variable(head, name, link):
        return False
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
