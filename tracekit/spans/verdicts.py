"""Which evaluation results and which user feedback say that a run did its task.

Both the name and the value must be clear. A "fail" for toxicity is not about the task, and a rating of 1
may be a thumbs-up or one star of five.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Mapping
from typing import Any

from tracekit.core.jsontext import as_bool, as_float, first
from tracekit.spans import attrs

EVENT = "gen_ai.evaluation.result"
EVENT_NAME = "gen_ai.evaluation.name"
EVENT_LABEL = "gen_ai.evaluation.score.label"
EVENT_SCORE = "gen_ai.evaluation.score.value"
OPENINFERENCE = r"(?:trace\.)?(?:evaluations\.\d+\.evaluation|annotations\.\d+\.annotation)\."

# Where verdicts disagree, the earlier name decides. Under a name with "!" the numbers 1 and 0 are verdicts
# too. Under one with "?" only words such as "up" are, since "true" may mean that feedback was given.
_EVALUATIONS = (
    "task_success! success! score reward resolved! passed! correctness correct! accuracy is_correct! solved!"
    " task_completed! task_completion goal_achieved! goal_success goal_accuracy intent_resolution"
    " answer_correctness qa_correctness exact_match! outcome"
)
_FEEDBACK = (
    "thumbs! thumb! user_thumbs! thumbs_up! user_feedback user_rating user_score user_satisfaction"
    " user_satisfied! satisfied! feedback? rating? vote?"
)


@functools.lru_cache(maxsize=4096)
def _folded(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.lower())


_NAMES = {_folded(name): name for name in f"{_EVALUATIONS} {_FEEDBACK}".split()}
_FEEDBACK_NAMES = frozenset(map(_folded, _FEEDBACK.split()))
_THUMBS_UP, _THUMBS_DOWN = "thumbsup", "thumbsdown"


def _words(yes: str, no: str) -> dict[str, bool]:
    return dict.fromkeys(yes.split(), True) | dict.fromkeys(no.split(), False)


_GRADES = _words("correct solved successful achieved", "incorrect wrong unsolved unsuccessful notachieved")
_OPINIONS = _words(
    "up thumbsup thumbup upvote like liked positive good helpful satisfied 👍",
    "down thumbsdown thumbdown downvote dislike disliked negative bad unhelpful nothelpful unsatisfied"
    " dissatisfied 👎",
)


def of_score(name: Any, value: Any) -> dict[str, bool]:
    """The verdict in one named result, under the name's usual spelling. Empty if it holds none."""
    key = _folded(name[:80]) if isinstance(name, str) else ""
    if key not in _NAMES or not isinstance(value, str | int | float):
        return {}
    mark, is_feedback = _NAMES[key][-1], key in _FEEDBACK_NAMES
    if not isinstance(value, bool) and (number := as_float(value)) is not None:
        is_binary = mark == "!" and (number in (0, 1) or (number == -1 and is_feedback))
        said = number == 1 if is_binary else None
    else:
        word = _word(value)
        said = _OPINIONS.get(word) if is_feedback else None
        if said is None and mark != "?":
            said = _GRADES.get(word, as_bool(value))
    return {} if said is None else {_NAMES[key].rstrip("!?"): said}


def is_verdict_word(value: Any) -> bool:
    """Whether a result's label is one of the words that are read, which are nobody's data."""
    return _word(value) in _GRADES or _word(value) in _OPINIONS or as_bool(value) is not None


@functools.lru_cache(maxsize=4096)
def is_feedback_field(name: str) -> bool:
    return _folded(name) in _FEEDBACK_NAMES or _folded(name) == _THUMBS_DOWN


def of_fields(fields: Mapping[str, Any], nested: bool = False) -> dict[str, bool]:
    """The user's feedback among the fields of a log's record."""
    given = {_folded(name): fields[name] for name in filter(is_feedback_field, fields)}
    if _THUMBS_DOWN in given:  # Two buttons: "false" only means that this one was not pressed.
        up, down = (bool(as_bool(given.pop(name, None))) for name in (_THUMBS_UP, _THUMBS_DOWN))
        given[_THUMBS_UP] = up if up != down else None
    found: dict[str, bool] = {}
    for name, value in given.items():
        if isinstance(value, dict) and not nested:
            found |= of_fields(value, nested=True)
            value = first(value, "value", "label", "type", "score")
        found |= of_score(name, value)
    return found


def as_attributes(verdicts: Mapping[str, bool]) -> dict[str, bool]:
    return {attrs.VERDICT_PREFIX + name: said for name, said in verdicts.items()}


def decide(verdicts: Mapping[str, bool]) -> tuple[bool | None, str | None]:
    """The outcome that a run's verdicts give, and whether it is from an "evaluation" or from "feedback"."""
    for key, name in _NAMES.items() if verdicts else ():
        if (said := verdicts.get(name.rstrip("!?"))) is not None:
            return said, "feedback" if key in _FEEDBACK_NAMES else "evaluation"
    return None, None


def _word(value: Any) -> str:
    text = str(value).strip()
    if re.fullmatch("[👍👎][\ufe0f\U0001f3fb-\U0001f3ff]?", text):
        return text[0]
    return re.sub(r"[\s_-]+", "", text.lower()) if len(text) < 20 else ""
