"""How a victim and its children tell the harness how far they are: short lines among their output.

`begun` and `done` enclose the work, `child PID` names a process, and `ack RUN` follows an acknowledgement.
"""

from __future__ import annotations

import os
import re


def note(event: str, value: object = "") -> None:
    os.write(1, f"@{event} {value}@\n".encode())  # One unbuffered write, which a kill cannot lose or tear.


def values(output: str, event: str) -> list[str]:
    return re.findall(rf"@{event} (\w*)@\n", output)


def without_notes(output: str) -> str:
    return re.sub(r"@\w+ \w*@\n", "", output)
