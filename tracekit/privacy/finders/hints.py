"""Values that look like a password or a generated key, near a word that hints at one.

The name is vague (`pwd`, `MAPS_KEY`), is in another language, or is only loosely joined to the value, as in a table,
Markdown, XML or a sentence. So, unlike in `assignments`, a plain word is never taken for the secret.
"""

from __future__ import annotations

import heapq
import re
from collections.abc import Iterator

from tracekit.privacy.finders.base import COLOUR, MARKED, PERCENT, UNSPACED, WIDE_PUNCTUATION, Found, names_in

_ASSIGNED = r"""(?=[\\"']{0,8} ?[:=])"""
_NOT_SECRET = "".join(
    f"(?<!{word}_KEY)" for word in ("CACHE", "PUBLIC", "IDEMPOTENCY", "OBJECT", "PARTITION")
)
# Test runners print `PASS: name`, so that is no password.
_NAMES = re.compile(
    r"(?:(?P<password>(?i:pass(?:word|wd|phrase|wort)|mot de passe|contraseña"
    rf"|(?<![a-z])(?<!boarding.)(?:pass(?!(?<!_pass) ?:)|pwd){_ASSIGNED}))"
    r"|(?i:secret|(?<!next.)(?<!page.)(?<!next)(?<!page)token|(?:api|access|secret|private)[ _-]?key)"
    rf"|(?:_KEY{_NOT_SECRET}|AccountKey|(?<=[?&])(?:key|sig)|(?<=[?&-])[Ss]ignature)(?==))(?![A-Za-z0-9_])",
    re.ASCII,
)
_WORDS = (b"pass", b"pwd", b"contrase", b"secret", b"token", b"key", b"sig")
# Chinese, Japanese, Korean and Russian for "password", and then for "is" or "changed to".
FOREIGN_WORDS = ("密码", "密碼", "パスワード", "비밀번호", "пароль", "Пароль")
_FOREIGN_NAMES = re.compile(
    rf"(?P<password>{'|'.join(FOREIGN_WORDS)})(?P<says>(?:已?(?:重置|[设設]置?|修?改))?[是为為成]|[は는])?"
)

# For the screen. That of `assignments` covers the other names, in the scans that it makes anyway.
_QUERY_NAMES = re.compile(rb"=(?:(?<=key=)|(?<=sig=)|(?<=ture=))")
_ESCAPED_WORDS = re.compile(
    r"\\u(?i:{})".format(
        "|".join(r"\\++u".join(f"{ord(each):04x}" for each in word) for word in FOREIGN_WORDS)
    )
)

_MARKUP = rf"(?:[ \t*`\"'\\{COLOUR}{PERCENT}“「]|&quot;){{0,80}}+"
_LINK = re.compile(
    rf"{_MARKUP}(?P<says>: ?str ?=|[:=：]|(?:for \S{{1,60}}+ )?(?:is(?: now)?|ist|est?)\b:?"
    r"|(?:(?:has been|was|is) )?(?:reset|set|changed) to\b:?"
    rf"|[\s,]{{0,80}}+{_MARKUP}value{_MARKUP}[:=])?+(?:[|>(]|(?<=[\"']),)?{_MARKUP}(?:b[\"'])?"
)
_ENCODED_EQUALS = re.compile(r"%3[AD]", re.IGNORECASE)
_VALUE = re.compile(rf"[^\s\"'`<>|,;&()\[\]{{}}\\{COLOUR}{MARKED}{PERCENT}{UNSPACED}{WIDE_PUNCTUATION}]++")
_JUDGED = 200
# A path, an address, a variable, a date, a hexadecimal number, or a name in code.
_OTHER = re.compile(
    r"[/~$.#=-]|[A-Za-z]:(?:/|$)|\w+://|\d{4}-\d\d-|0x|[a-z][a-z0-9]*(?:[._-][a-z]+\d*)+$",
    re.ASCII,
)
_CIPHER_OR_TYPE = re.compile(r"(?i:sha|md|aes|base|utf|argon|pbkdf|oauth|varchar|u?int)-?\d")
_LONG_RUN = re.compile(r"(?<![A-Za-z0-9])(?=[A-Za-z]*+\d)(?=\d*+[A-Za-z])[A-Za-z0-9]{12}")
_MIXED = re.compile(r"(?=.*\d)(?=.*[a-z])(?=.*[A-Z]).{8}")
_WITH_DIGIT = re.compile(r"(?=.*\d)(?=.*[A-Za-z]).{6}|\d{6,}$")


def may_hold(text: str, folded: bytes) -> bool:
    if "=" in text and _QUERY_NAMES.search(folded):
        return True
    if not text.isascii() and any(map(text.__contains__, FOREIGN_WORDS)):
        return True
    return "\\" in text and bool(_ESCAPED_WORDS.search(text))


def find(text: str, blanked: str) -> Iterator[Found]:
    done = 0
    foreign = () if text.isascii() else _FOREIGN_NAMES.finditer(text)
    for name in heapq.merge(names_in(blanked, _NAMES, _WORDS), foreign, key=re.Match.start):
        link = _LINK.match(blanked, name.end()) if name.start() >= done else None
        if not link or not (link[0] or name.lastgroup == "says"):
            continue
        start = link.end()
        head = _VALUE.match(blanked, start, start + _JUDGED)
        is_stated = bool(
            link["says"]
            or name.lastgroup == "says"
            or _ENCODED_EQUALS.search(text, name.end(), start)
            or (head and link[0] == ">" and blanked.startswith("</", head.end()))
        )
        if (
            head
            and _is_secret(head, bool(name["password"]), is_stated)
            and (whole := _VALUE.match(blanked, start))
        ):
            done = start + len(whole[0].rstrip(".:*"))
            yield start, done, text[start:done]


def _is_secret(head: re.Match[str], is_password: bool, is_stated: bool) -> bool:
    """`is_stated`: the text says that this is the name's value, and does not merely put the two side by side."""
    value = head[0].rstrip(".:*")
    if _OTHER.match(value) or head.string.startswith(("(", "["), head.end()):
        return False
    if len(value) >= 16 and _LONG_RUN.search(value):
        return True
    shape = _WITH_DIGIT if is_stated else _MIXED
    return is_password and bool(shape.match(value)) and not _CIPHER_OR_TYPE.match(value)
