"""What came of a tool call, from its result. A span may say OK although the call failed or found nothing."""

from __future__ import annotations

import ast
import re
from typing import Any, Literal, NamedTuple

from tracekit.core.jsontext import as_text, first, parsed
from tracekit.lexicon.tools import Tool, describe, said_done
from tracekit.spans import result_phrases as phrases

State = Literal["succeeded", "empty", "failed"]

_SHORT = 400  # characters. A longer text is content, unless it opens with an error.
_NO_ANSWER = ("think", "reason", "plan", "note", "wait", "scroll")  # Such tools have nothing to find.
_ESCAPE = re.compile(r"\\.")  # Dropped before parsing, since Python warns of an unknown one.
_SENTENCE_END = re.compile(r"[.!]\s|\n")
_ERROR_WORDS = ("error", "errore", "erreur", "fehler", "błąd", "blad", "ошибка")
_ERROR_KEYS = (*_ERROR_WORDS, "errors", "error_message", "errorMessage", "exception")
_STATUS_KEYS = ("status", "state", "outcome", "result", "status_code", "statusCode", "code")
_MESSAGE_KEYS = ("message", "msg", "detail", "reason", "text", "note")
_WRAPPERS = ("result", "output", "content", "response", "data", "text")
# Keys that wrap a call's outcome. An object with many others is a record whose own status was read.
_ENVELOPE = frozenset((*_STATUS_KEYS, *_MESSAGE_KEYS, *_ERROR_KEYS, "details", "error_code", "data", "type"))
_PAGING = re.compile(
    r"total|count|page|limit|offset|more|next|cursor|query|status|success|^ok$|object", re.IGNORECASE
)


class _Call(NamedTuple):
    name: str
    arguments: Any

    @property
    def tool(self) -> Tool:
        """Looked up only for a result that reads like a refusal, since it loads the word lists."""
        return describe(self.name)

    @property
    def is_lookup(self) -> bool:
        return not (self.tool.actions or self.tool.is_shell)

    @property
    def is_write(self) -> bool:
        """Whether its name says that it changes something. Many names say nothing."""
        return bool(self.tool.actions) and self.tool.is_known and not self.tool.is_shell

    def asked_for(self, phrase: str) -> bool:
        """To reject_request, or to a call that sets a status to "rejected", that word is no refusal."""
        given = (as_text(self.arguments) or "")[:2000].lower().replace("_", " ")
        return (
            phrase in given or phrase[:5] in self.name.lower() or bool(said_done(phrase) & self.tool.actions)
        )


def state_of(
    result: str | None, tool: str | None, arguments: Any = None, stated: bool | None = None
) -> State:
    """Whether a call failed, found nothing, or succeeded.

    `stated` is the source's own word on whether it failed. A stated success is overruled only by
    the refusal of a write, since a file or a page that was read may well open with "Error".
    """
    if stated:
        return "failed"
    if result is None:
        return "succeeded"
    call = _Call(tool or "", arguments)
    state = _of_value(result, call, 0)
    return "succeeded" if state == "failed" and stated is False and not call.is_write else state


def is_pending(result: str | None, arguments: Any = None, is_record: bool = False) -> bool:
    """Whether the result of a write says that it still waits. For a record, a status of "pending" does not."""
    value = _structured(result) if result and len(result) < 5 * _SHORT else None
    texts = (
        [value.get(key) for key in (*_STATUS_KEYS, *_MESSAGE_KEYS)] if isinstance(value, dict) else [value]
    )
    given = (as_text(arguments) or "").lower()
    is_record = is_record or (isinstance(value, dict) and len(value) > 5)
    pattern = phrases.AWAITS_APPROVAL if is_record else phrases.PENDING
    found = (pattern.search(_words(text)) for text in texts if isinstance(text, str) and len(text) < _SHORT)
    return any(each and each[0] not in given for each in found)


def _structured(value: Any) -> Any:
    """JSON, or a Python value that a framework turned into text."""
    value = parsed(value)
    if isinstance(value, str) and value.startswith(("{'", "[{'")) and len(value) < 5 * _SHORT:
        try:
            return ast.literal_eval(_ESCAPE.sub(" ", value))
        except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
            return value
    return value


def _words(text: str) -> str:
    return text.lower().replace("_", " ").replace("’", "'")


def _of_value(value: Any, call: _Call, depth: int) -> State:
    value = _structured(value)
    if isinstance(value, str):
        return _of_text(value.strip(), call)
    if value is None or value == [] or value == {}:
        return "empty" if call.is_lookup else "succeeded"
    if (
        isinstance(value, list)
        and len(value) == 1
        and isinstance(value[0], dict)
        and value[0].get("type") == "text"
    ):
        value = value[0].get("text")  # MCP's content
        return _of_value(value, call, depth + 1) if depth < 3 else "succeeded"
    return _of_object(value, call, depth) if isinstance(value, dict) and depth < 3 else "succeeded"


def _of_text(text: str, call: _Call) -> State:
    edges = text if len(text) < 500 else f"{text[:250]}\n{text[-250:]}"
    if ("ode" in edges or "xit status" in edges) and (code := phrases.EXIT_CODE.search(edges)):
        return "failed" if code[1].strip("-0") else "succeeded"
    if phrases.NOTHING.fullmatch(text, 0, 60):
        return "empty" if call.is_lookup and call.tool.words.isdisjoint(_NO_ANSWER) else "succeeded"
    if phrases.FOUND_NOTHING.match(text, 0, 300) and call.is_lookup:
        return "empty"
    if phrases.ERROR.match(text, 0, 300):
        return "failed"
    if len(text) < 1000 and phrases.COMMAND_FAILED.search(f"\n{text}") and call.tool.is_shell:
        return "failed"
    return _of_short_text(text, call) if len(text) < _SHORT else "succeeded"


def _of_short_text(text: str, call: _Call) -> State:
    opening = _words(_SENTENCE_END.split(text, 1)[0])
    found = phrases.REFUSAL.search(opening) or (
        phrases.APOLOGY.match(opening) and phrases.NEGATION.search(_words(text))
    )
    if not found or call.tool.is_shell:
        return "succeeded"
    if call.is_write:
        # "Created ticket 12: login failed" reports a success first.
        done_first = (
            said_done(opening[: found.start()]) & call.tool.actions or "success" in opening[: found.start()]
        )
        return "succeeded" if done_first or call.asked_for(found[0].strip()) else "failed"
    if len(opening.split()) > 12:
        return "succeeded"
    if phrases.NOT_FOUND.search(opening):
        return "empty" if call.is_lookup else "failed"
    is_plain = phrases.APOLOGY.match(opening) or phrases.BAD_INPUT.search(opening)
    return (
        "failed"
        if is_plain or (not call.is_lookup and phrases.DID_NOT_HAPPEN.search(opening))
        else "succeeded"
    )


def _of_object(fields: dict[Any, Any], call: _Call, depth: int) -> State:
    if (failed := _flagged(fields)) is not None:
        return "failed" if failed else "empty" if _holds_nothing(fields) and call.is_lookup else "succeeded"
    if _has_failed_status(fields, call) or _denies(fields, call):
        return "failed"
    wrapped = first(fields, *_WRAPPERS)
    if len(fields) <= 2 and wrapped is not None:
        return _of_value(wrapped, call, depth + 1)
    if fields.keys() <= _ENVELOPE and isinstance(message := first(fields, *_MESSAGE_KEYS), str):
        is_success = str(fields.get("status")).lower() in ("ok", "success", "200")
        return "succeeded" if is_success else _of_text(message.strip(), call)
    note = first(fields, *_MESSAGE_KEYS) if len(fields) <= 4 else None
    if isinstance(note, str) and phrases.DID_NOT_HAPPEN.search(_words(note[:_SHORT])) and call.is_write:
        return (
            "succeeded" if note.lower() in (as_text(call.arguments) or "").lower() else _of_text(note, call)
        )
    return "empty" if _holds_nothing(fields) and call.is_lookup else "succeeded"


def _flagged(fields: dict[Any, Any]) -> bool | None:
    """Whether the call failed, where a field says so outright."""
    if fields.get("isError") is True or fields.get("is_error") is True:
        return True
    if fields.get("denied") is True and fields.keys() <= {"denied", "reason"}:  # A refused approval
        return True
    for key in ("success", "ok", "succeeded", "successful"):
        if isinstance(fields.get(key), bool):
            return not fields[key]
    code = first(fields, "exit_code", "exitCode", "returncode", "return_code")
    if isinstance(code, int):
        return code != 0
    error = first(fields, *_ERROR_KEYS)
    if error and not isinstance(error, int | float) and str(error).lower() not in ("none", "null", "false"):
        return len(fields.keys() - _ENVELOPE) <= 1 or "id" not in fields
    metadata = fields.get("metadata")
    return error is True or (isinstance(metadata, dict) and bool(metadata.get("exit_code"))) or None


def _has_failed_status(fields: dict[Any, Any], call: _Call) -> bool:
    """A lookup may read a record whose own status is "failed". A write that returns one has failed."""
    status = first(fields, *_STATUS_KEYS)
    word = _words(status) if isinstance(status, str) and len(status) < 40 else ""
    is_error = word in phrases.FAILED_STATES or (isinstance(status, int) and 400 <= status < 600)
    if not (is_error or phrases.REFUSAL.search(word)):
        return False
    if call.is_write:
        return not (word and call.asked_for(word))
    has_id = any(key == "id" or str(key).endswith(("_id", "Id")) for key in fields)
    return len(fields.keys() - _ENVELOPE) <= 1 and not has_id and (is_error or not call.is_lookup)


def _denies(fields: dict[Any, Any], call: _Call) -> bool:
    """As {"sent": false}, {"deleted": 0} and, from book_table, {"booking": null} do."""
    absent = [str(key) for key, value in fields.items() if value is None or value in (False, 0)]
    if not absent or len(fields) > 6 or not call.is_write:
        return False
    given = (as_text(call.arguments) or "").lower()
    return any(
        call.tool.makes(key) if fields.get(key) is None else key.lower() not in given and call.tool.does(key)
        for key in absent
    )


def _holds_nothing(fields: dict[Any, Any]) -> bool:
    """As {"results": [], "total": 0} does."""
    own = []
    for key, value in fields.items():
        if isinstance(value, (list, dict)) or not _PAGING.search(str(key)):
            if value not in ([], {}, None):
                return False
            own.append(value)
    return len(own) == 1 or [] in own
