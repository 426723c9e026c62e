"""Write a case's test and data file, to a folder or as one archive."""

from __future__ import annotations

import dataclasses
import io
import os
import zipfile
from pathlib import Path
from typing import Any

from tracekit.cases import source
from tracekit.cases.building import Draft
from tracekit.core.errors import TracekitError


@dataclasses.dataclass(frozen=True)
class WrittenCase:
    """A regression test that was made from a run, as returned by `Store.case`.

    Attributes:
        run_id: The run.
        test_file: The test, with a function to fill in.
        data_file: The JSON file beside it.
        messages: How many user messages it sends.
        results: How many tool results it can replay.
        checks: The checks whose findings must be gone.
        expected_calls: How many calls it expects; None if it asserts nothing about calls.
        expected_from: "stated" if the task states them, "peers" if a successful run made them, or None.
        masked: How many different secrets were masked.
        notes: What to check or add before relying on the test.

    Example:
        print(store.case("4bf92f35", "tests/test_refund.py").notes)
    """

    run_id: str
    test_file: str
    data_file: str
    messages: int
    results: int
    checks: list[str]
    expected_calls: int | None
    expected_from: str | None
    masked: int
    notes: list[str]

    def to_dict(self) -> dict[str, Any]:
        """What `tracekit case --json` prints."""
        return dataclasses.asdict(self)


def write(draft: Draft, file: str | os.PathLike[str], force: bool) -> WrittenCase:
    """Neither file is written if either would lose an edit."""
    test = Path(file).expanduser()
    if test.suffix != ".py" or "." in test.stem:
        raise TracekitError(
            f"{file} is not a name for a Python test.", "give one such as tests/test_refund.py."
        )
    texts = _texts(draft, test)
    try:
        for path, text in texts.items():
            if not force and path.exists() and path.read_text("utf-8", errors="replace") != text:
                raise TracekitError(
                    f"{path} exists and differs from what would be written. Nothing was written.",
                    "choose another name, or replace both files with --force.",
                )
        test.parent.mkdir(parents=True, exist_ok=True)
        for path, text in texts.items():
            path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise TracekitError(f"cannot write {error.filename or file}: {error.strerror}.") from None
    data, notes = draft.data, draft.data.notes
    if not (test.stem.startswith("test_") or test.stem.endswith("_test")):
        notes = [*notes, "By default pytest finds only files named test_*.py or *_test.py."]
    return WrittenCase(
        run_id=data.run_id,
        test_file=str(test),
        data_file=str(test.with_suffix(".json")),
        messages=len(data.messages),
        results=len(data.results),
        checks=draft.checks,
        expected_calls=None if data.expected is None else len(data.expected),
        expected_from=draft.expected_from,
        masked=draft.masked,
        notes=notes,
    )


def archive(draft: Draft, name: str) -> bytes:
    """A zip file with `name`.py and `name`.json."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as zipped:
        for path, text in _texts(draft, Path(f"{name}.py")).items():
            zipped.writestr(path.name, text)
    return buffer.getvalue()


def _texts(draft: Draft, test: Path) -> dict[Path, str]:
    return {test.with_suffix(".json"): draft.data.text(), test: source.of(draft)}
