"""Budgets and contracts as the application gives them, and as spans carry them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypeVar

import msgspec

from tracekit.core.config import Budget, Contract
from tracekit.core.errors import TracekitError, suggest
from tracekit.core.jsontext import dumps
from tracekit.record.values import as_data

Terms = TypeVar("Terms", Budget, Contract)

_RULES = ("scope", "result", "proof", "approvals")  # What the checks need, even where content is dropped.


def checked(given: Terms | Mapping[str, Any] | None, kind: type[Terms]) -> Terms | None:
    """Validate a budget or contract. Unlike other recording problems this raises: an ignored limit is unsafe."""
    if given is None:
        return None
    name = kind.__name__.lower()
    fields = msgspec.structs.asdict(given) if isinstance(given, kind) else given
    if not isinstance(fields, Mapping):
        raise TracekitError(
            f"{name} must be a tracekit.{kind.__name__} or a dict, not {type(given).__name__}."
        )
    for key in fields:
        if key not in kind.__struct_fields__:
            raise TracekitError(f"a {name} has no {key!r}.", suggest(str(key), kind.__struct_fields__))
    try:
        return msgspec.convert(as_data(fields), kind, strict=False)
    except msgspec.ValidationError as error:
        raise TracekitError(f"{name}: {error}.", "docs/budgets.md lists the fields.") from None


def contract_json(contract: Contract) -> tuple[str, str | None]:
    """The contract's rules as JSON, and separately its free text, which counts as content."""
    terms = msgspec.to_builtins(contract)
    rules = {name: terms.pop(name) for name in _RULES if name in terms}
    return dumps(rules), dumps(terms) if terms else None
