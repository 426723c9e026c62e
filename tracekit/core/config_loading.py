"""Load the settings: a flag, then a TRACEKIT_* variable, then tracekit.toml or [tool.tracekit]."""

from __future__ import annotations

import difflib
import json
import os
import tomllib
from pathlib import Path
from typing import Any

import msgspec
import msgspec.inspect

from tracekit.core.config import Config, Settings
from tracekit.core.errors import TracekitError, suggest

_MAX_DEPTH = 32

VARIABLES = {
    f"TRACEKIT_{field.name.upper()}": field.name
    for field in msgspec.structs.fields(Config)
    if field.default is not msgspec.NODEFAULT
}


def find_file() -> Path | None:
    """TRACEKIT_CONFIG, or the nearest settings file from the working folder upwards."""
    if named := os.environ.get("TRACEKIT_CONFIG"):
        return Path(named)
    for folder in (Path.cwd(), *Path.cwd().parents):
        if (folder / "tracekit.toml").is_file():
            return folder / "tracekit.toml"
        project = folder / "pyproject.toml"
        if project.is_file() and b"[tool.tracekit" in project.read_bytes():
            return project
    return None


def load(file: str | os.PathLike[str] | None = None, /, **flags: Any) -> Settings:
    """The settings in force. Flags that are None are not given."""
    path = Path(file) if file else find_file()
    values = _read(path) if path else {}
    _convert(values, str(path))
    for key in ("db", "shards", "tls_cert", "tls_key"):
        if path and key in values:
            values[key] = str(path.parent / Path(values[key]).expanduser())
    for variable, text in os.environ.items():
        if variable in VARIABLES and text:
            _convert({VARIABLES[variable]: text}, variable)
            values[VARIABLES[variable]] = text
        elif variable.startswith("TRACEKIT_") and variable not in VARIABLES:
            # Only near misses are refused: Kubernetes sets TRACEKIT_PORT and others for a service so named.
            known = [name.removeprefix("TRACEKIT_") for name in VARIABLES]
            for close in difflib.get_close_matches(variable.removeprefix("TRACEKIT_"), known, 1, 0.8):
                raise TracekitError(f"unknown setting {variable}.", f"did you mean TRACEKIT_{close}?")
    given = {
        key: os.fspath(v) if isinstance(v, os.PathLike) else v for key, v in flags.items() if v is not None
    }
    chosen = _convert(values | given, "arguments")
    return Settings(**msgspec.structs.asdict(chosen), file=str(path) if path else None)


def _read(path: Path) -> dict[str, Any]:
    try:
        raw = path.read_bytes()  # Unicode only: the agent's process reads this too, and loads no detector.
        values = tomllib.loads(raw.decode(json.detect_encoding(raw)))
    except OSError as error:
        raise TracekitError(f"{path}: {error.strerror}.", "check the path of the settings file.") from None
    except ValueError as error:
        raise TracekitError(f"{path}: {error}.", "the file must be TOML, saved as UTF-8.") from None
    except RecursionError:
        raise _too_deep(str(path)) from None
    return dict(values.get("tool", {}).get("tracekit", {})) if path.name == "pyproject.toml" else values


def _convert(values: dict[str, Any], origin: str) -> Config:
    if _is_too_deep(values):
        raise _too_deep(origin)
    try:
        return msgspec.convert(values, Config, strict=False)
    except msgspec.ValidationError as error:
        _refuse_unknown(values, msgspec.inspect.type_info(Config), origin, "")
        raise TracekitError(f"{origin}: {error}.", "docs/settings.md lists the settings.") from None


def _is_too_deep(values: dict[str, Any]) -> bool:
    level: list[Any] = [values]
    for _ in range(_MAX_DEPTH):
        inner = (item for each in level for item in (each.values() if isinstance(each, dict) else each))
        level = list({id(item): item for item in inner if isinstance(item, dict | list | tuple)}.values())
    return bool(level)


def _too_deep(origin: str) -> TracekitError:
    return TracekitError(
        f"{origin}: tables or lists are nested more than {_MAX_DEPTH} deep.",
        "no setting needs that; docs/settings.md gives their forms.",
    )


def _refuse_unknown(value: Any, shape: msgspec.inspect.Type, origin: str, prefix: str) -> None:
    if isinstance(shape, msgspec.inspect.Metadata):
        _refuse_unknown(value, shape.type, origin, prefix)
    elif isinstance(shape, msgspec.inspect.UnionType):
        for option in shape.types:
            _refuse_unknown(value, option, origin, prefix)
    elif isinstance(shape, msgspec.inspect.ListType) and isinstance(value, list):
        for item in value:
            _refuse_unknown(item, shape.item_type, origin, prefix)
    elif isinstance(shape, msgspec.inspect.DictType) and isinstance(value, dict):
        for key, item in value.items():
            _refuse_unknown(item, shape.value_type, origin, f"{prefix}{key}.")
    elif isinstance(shape, msgspec.inspect.StructType) and isinstance(value, dict):
        fields = {field.encode_name: field.type for field in shape.fields}
        for key, item in value.items():
            if key not in fields:
                raise TracekitError(f"{origin}: unknown setting {prefix}{key}.", suggest(key, fields))
            _refuse_unknown(item, fields[key], origin, f"{prefix}{key}.")
