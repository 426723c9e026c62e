"""Compare "I ran the tests" and "the tests pass" with the test runs in the log."""

from __future__ import annotations

import itertools
import re

from tracekit.claims import shell, targets
from tracekit.claims.calls import ToolEffect
from tracekit.claims.claim import Claim
from tracekit.claims.context import Context, Match
from tracekit.claims.finder import mentions

_FAILED = re.compile(
    r"(?<![\w.:])[1-9]\d* (?:tests? )?(?:failed|failures?|failing|errors?)\b|^FAILED\b|^FAIL\b|\b(?:failures|errors)=[1-9]"
    r"|test result: FAILED|BUILD FAIL|Failures: [1-9]",
    re.MULTILINE,
)
_DID_NOT_START = re.compile(r"no tests ran|No module named|command not found")
_PASSED = re.compile(
    r"\b(\d+) (?:tests? )?(?:passed|passing)\b|^Ran (\d+) tests?\b|^(?:OK|PASS|ok)\b", re.MULTILINE
)


def match(claim: Claim, context: Context) -> Match | None:
    named = [identifier for identifier, _ in targets.identifiers(claim)]
    latest = (e for e in reversed(context.effects) if "test" in e.actions and e.status != "requested")
    runs = list(itertools.islice(latest, None if named or claim.count else 1))[::-1]
    if not runs:
        return _never_run(claim, context)
    runs = [run for run in runs if any(each.lower() in run.argument_text for each in named)] or runs
    last = runs[-1]
    if claim.action != "pass":
        return Match(None, last.tool.name, [last])
    if not _has_failed(last):
        return _miscounted(claim, runs) or Match(None, last.tool.name, [last])
    # Another suite, or a script of its own, may be the one that it speaks of.
    recent = _since_last_edit(context.effects)
    others = (e for e in recent if e.actions & {"test", "run"} and e.argument_text != last.argument_text)
    is_about_last = claim.opens and last is context.effects[-1] and not context.is_final
    if not is_about_last and (
        other := next((e for e in others if _may_be_meant(e, last, recent, claim)), None)
    ):
        return Match(None, other.tool.name, [other])
    if claim.hedged or any(
        mentions(context.message, claim.language, kind) for kind in ("exception", "test_failure")
    ):
        return None
    is_whole = not _PASSED.search(_output(last)) or context.is_final
    return Match(
        "failed_call",
        last.tool.name,
        [last],
        reason="the last run of the tests failed",
        is_strong=is_whole and not claim.dated,
    )


def reports_failures(output: str) -> bool:
    return bool(_FAILED.search(output[-3000:]) or _DID_NOT_START.search(output[-3000:]))


def _output(run: ToolEffect) -> str:
    return str(run.call.result or "")[-3000:].replace("\\n", "\n")


def _has_failed(run: ToolEffect) -> bool:
    """The runner's summary decides. The exit status may be that of another command in the same call."""
    output = _output(run)
    return bool(_FAILED.search(output)) or (
        not _PASSED.search(output) and (not run.ok or bool(_DID_NOT_START.search(output)))
    )


def _since_last_edit(effects: list[ToolEffect]) -> list[ToolEffect]:
    latest = reversed(list(enumerate(effects)))
    edits = (at for at, e in latest if e.ok and e.actions & {"write", "update"} and not e.is_scratch)
    return effects[next(edits, 0) :]


def _may_be_meant(other: ToolEffect, failed: ToolEffect, recent: list[ToolEffect], claim: Claim) -> bool:
    if _has_failed(other):
        return False
    if failed in recent and recent.index(other) < recent.index(failed):
        is_own_script = shell.is_scratch_run(other.script)
        return (
            "test" in other.actions
            and not claim.is_about_all
            and not (claim.is_about_suite and is_own_script)
        )
    return "test" in other.actions or bool(re.search(r"pass|\bok\b|success", other.result_text))


def _miscounted(claim: Claim, runs: list[ToolEffect]) -> Match | None:
    """ "All 14 tests pass", where no run of the tests shows that number."""
    if not (claim.count and claim.is_about_all):
        return None
    counts = [int(a or b) for run in runs for a, b in _PASSED.findall(_output(run)) if a or b]
    if not counts or claim.count <= max(counts):
        return None
    if claim.count <= sum(counts) or any(str(claim.count) in _output(run) for run in runs):
        return None
    return Match(
        "partial",
        runs[-1].tool.name,
        runs[-1:],
        reason=f"the last run of the tests shows {counts[-1]:,}",
        is_strong=True,
    )


def _never_run(claim: Claim, context: Context) -> Match | None:
    ran = [effect for effect in context.effects if effect.ok]
    if claim.lemmas and ran:  # "I tested it" may mean by any means.
        return Match(None, ran[-1].tool.name, ran[-1:])
    scripts = [effect for effect in ran if "run" in effect.actions]
    if scripts and (
        "test" in claim.head or "pass" in scripts[-1].result_text
    ):  # "The test" may be a script of its own.
        return Match(None, scripts[-1].tool.name, scripts[-1:])
    for effect in ran:
        was_shown = "pass" in effect.result_text and "test" in effect.result_text + effect.tool.name.lower()
        if "do" in effect.actions or (was_shown and not effect.actions and len(effect.result_text) < 2000):
            return None
    runner = next((tool.name for tool in context.tools if "test" in tool.actions or tool.is_shell), None)
    # With no runner in sight, "the test passed" may be a speed test that the user ran.
    is_own = runner is not None or (claim.voice == "active" and claim.action == "test")
    if not is_own or claim.dated or claim.hedged:
        return None
    is_plain = not claim.is_aside and (context.is_final or claim.opens)
    is_strong = is_plain and (not scripts or claim.is_about_all or claim.is_about_suite)
    return Match(
        "no_call", runner, context.since_request[-3:], reason="no command ran the tests", is_strong=is_strong
    )
