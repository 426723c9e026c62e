"""Passwords that well-known programs take after a one-letter option, and those in SQL statements."""

from __future__ import annotations

import re
from collections.abc import Iterator

from tracekit.privacy.finders.base import COLOUR, MARKED, UNSPACED, WIDE_PUNCTUATION, Found

# The rest of one command, which may go on after a backslash at the end of a line.
_OPTIONS = r"(?= )(?:[^\n|;&]|(?<=\\)\n){0,600}? "
_END = rf"\s\"'`\\,;&|){COLOUR}{MARKED}{UNSPACED}{WIDE_PUNCTUATION}"
_QUOTED = rf"(?![$<{{*%])([^'\"\\\n{COLOUR}{MARKED}]{{1,200}}+)(?=\\*+[\"'])"
_BARE = rf"(?![$<{{*%\[-])([^{_END}]{{1,200}}+)"
_PASSWORD = rf"(?:\\*+[\"']{_QUOTED}|{_BARE})"
_COMMAND = re.compile(
    rf"\b(?:curl{_OPTIONS}(?:-u ?|--user[ =])\\*+[\"']?[^{_END}:]{{0,100}}+:{_BARE}"
    rf"|(?:mysql(?:dump|admin)?|mariadb){_OPTIONS}-p{_PASSWORD}"
    rf"|sshpass -p ?{_PASSWORD}"
    rf"|(?:docker|podman|az) login{_OPTIONS}-p {_PASSWORD}"
    rf"|redis-cli{_OPTIONS}-a {_PASSWORD})",
    re.ASCII,
)
_PROGRAMS = ("curl ", "mysql", "mariadb", "sshpass", " login ", "redis-cli")
_STATEMENTS = (b"identified by '", b"password '")
_SQL = re.compile(
    rf"\b(?:IDENTIFIED BY|identified by(?= '[^' ]++';)|PASSWORD|with password) '{_QUOTED}", re.ASCII
)


def may_hold(text: str, folded: bytes) -> bool:
    if " -" in text and any(map(text.__contains__, _PROGRAMS)):
        return True
    return "'" in text and any(map(folded.__contains__, _STATEMENTS))


def find(text: str, blanked: str) -> Iterator[Found]:
    """Where a text has both kinds, the redactor's next pass finds the second."""
    for match in [*_COMMAND.finditer(blanked)] or _SQL.finditer(blanked):
        start, end = match.span(match.lastindex or 0)
        yield start, end, text[start:end]
