"""Tell from a tool's result that the call failed, although its span may say OK."""

from __future__ import annotations

import re
from typing import Any

from tracekit.core.jsontext import first, parsed

# A result that opens by reporting a failure. Errors further in are data: a log file, a search hit.
_OPENING = re.compile(
    r"""[\s\[<(*#"'❌⚠️]{0,8}(?:
        (?:tool[ _](?:use[ _]|call[ _]|execution[ _])?)?
            (?:error|err|fatal|exception|failed|failure|errore|erreur|fehler|błąd|blad|ошибка|échec|fallo)
            (?:\s*(?:[:\]>!(\-–—]|\.?$|\.\s)|\s+(?:\d{3}|code|while|when|during|in|on|from|at|al|lors|beim?|при
                |podczas|durante|to|with|occurred|(?!handling|logging|reporting|tracking|monitoring)\w+ing)\b)
      | (?:[\w.]+\.)?(?-i:[A-Z]\w*(?:Error|Exception))\s*(?:[:(]|$)
      | (?:sql|database|api)\ error:
      | traceback\ \(most\ recent
      | an?\ (?:\w+\ )?(?:error|exception)\ (?:has\ )?occurred
      | (?:unable\ to|could\ ?n[o']t|cannot|can't)\s
      | (?:permission|access)\ denied | unauthori[sz]ed\b | forbidden\b | rate[ _]limit(?:ed|\ exceeded)
      | (?:request\ |connection\ |operation\ |command\ )?(?:timed\ out|timeout\s*(?:$|[:(.]|after))
      | connection\ (?:refused|reset) | service\ unavailable | internal\ server\ error
      | (?-i:E(?:NOENT|ACCES|PERM|EXIST|NOSPC|ROFS|BUSY|ISDIR|NOTDIR|CONN[A-Z]+|TIMEDOUT))\b
      | (?:http[/\d. ]*\s|status[: ]+)[45]\d\d\b
      | [45]\d\d:?\ (?:bad\ |unauth|forbid|not\ (?:found|allowed)|conflict|too\ many|internal|service|gateway
            |unproc|payment\ req)
      | (?:\w++\ ){1,3}(?:failed|failure)\s*(?:[:.!]|$)(?<!0\ failed)
      | (?:unknown|invalid)\ (?:tool|action|function|argument|parameter)
      | (?:[\w/.-]++:\ ){1,3}[^\n]{0,160}(?:command\ not\ found|no\ such\ file\ or\ directory|permission\ denied)
      | your\ proposed\ edit\ has\ introduced | no\ (?:replacement|changes?)\ (?:was|were)\ (?:performed|made|applied)
      | \d+\ validation\ errors?\b
    )""",
    re.IGNORECASE | re.VERBOSE,
)
_EXIT_CODE = re.compile(
    r"(?:<returncode>|(?:^|\. )\W{0,2}(?:(?:process|command|the command) (?:exited|finished|completed|failed) with )?"
    r"exit(?:ed with)?[ _](?:code|status)[:= ]+|^process exited with code )(-?\d+)",
    re.IGNORECASE | re.MULTILINE,
)
_ERROR_WORDS = ("errore", "erreur", "fehler", "błąd", "blad", "ошибка")
_FAILED_STATES = frozenset(("error", "failed", "failure", "fail", "denied", "timeout", "unauthorized"))
# Keys that wrap a call's outcome. An object with many others is a record whose own status was read.
_ENVELOPE = frozenset(
    "status state result message msg reason detail details code error error_code error_message data type".split()  # noqa: SIM905
)


def reports_failure(result: str | None) -> bool:
    if not result:
        return False
    return _text_failed(result) if type(result) is str and result[0].isalpha() else _failed(result, 0)


def _failed(value: Any, depth: int) -> bool:
    value = parsed(value)
    if isinstance(value, dict):
        return depth < 3 and _object_failed(value, depth)
    return isinstance(value, str) and _text_failed(value)


def _text_failed(text: str) -> bool:
    edges = text if len(text) < 500 else f"{text[:250]}\n{text[-250:]}"
    if ("code" in edges or "xit status" in edges) and (code := _EXIT_CODE.search(edges)):
        return code[1].strip("-0") != ""
    return _OPENING.match(text, 0, 300) is not None


def _object_failed(fields: dict[str, Any], depth: int) -> bool:
    if fields.get("isError") is True or fields.get("is_error") is True:
        return True
    for key in ("success", "ok", "succeeded", "successful"):
        if isinstance(fields.get(key), bool):
            return not fields[key]
    code = first(fields, "exit_code", "exitCode", "returncode", "return_code")
    if isinstance(code, int):
        return code != 0
    is_envelope = len(fields.keys() - _ENVELOPE) <= 1
    error = first(fields, "error", "errors", "error_message", "errorMessage", "exception", *_ERROR_WORDS)
    if error and not isinstance(error, int | float) and str(error).lower() not in ("none", "null", "false"):
        return is_envelope or "id" not in fields
    if error is True:
        return True
    status = first(fields, "status", "status_code", "statusCode", "code")
    if is_envelope and not any(key == "id" or key.endswith(("_id", "Id")) for key in fields):
        if isinstance(status, int) and 400 <= status < 600:
            return True
        if isinstance(status, str) and status.lower() in _FAILED_STATES:
            return True
    if isinstance(metadata := fields.get("metadata"), dict) and metadata.get("exit_code"):
        return True
    wrapped = first(fields, "result", "output", "content", "response")
    return len(fields) <= 2 and wrapped is not None and _failed(wrapped, depth + 1)
