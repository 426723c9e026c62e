"""Score predictions, and simple baselines, against labels."""

from __future__ import annotations

import heapq
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from tracekit.core.jsontext import digest
from tracekit.read.tables.fields import fold
from tracekit.validation import statistics
from tracekit.validation.truth import Answer, Answers

Row = dict[str, Any]
Case = tuple[str, int]  # a run and one of its turns, or a run and its length


def scores(lengths: Mapping[str, int], predicted: Answers, truth: Answers) -> Iterator[Row]:
    """Rows per run, then per turn if any label gives turns. `lengths` has the turns of each selected run."""
    labelled = [id for id in lengths if id in truth]
    scored = [id for id in labelled if id in predicted]
    cases = [(id, lengths[id]) for id in scored]
    flagged, true = ({case for case in cases if each[case[0]].present} for each in (predicted, truth))
    for row in _score_with_baselines(cases, flagged, true):
        yield row | {"unit": "run"} | _left_out(len(lengths), len(labelled), len(scored))

    if any(truth[id].turns for id in scored):
        labelled = [id for id in labelled if _locates(truth[id])]
        scored = [id for id in labelled if id in predicted and _locates(predicted[id])]
        cases = [(id, turn) for id in scored for turn in range(1, lengths[id] + 1)]
        flagged, true = (
            {(id, turn) for id, turn in cases if turn in each[id].turns} for each in (predicted, truth)
        )
        for row in _score_with_baselines(cases, flagged, true):
            yield row | {"unit": "turn"} | _left_out(len(lengths), len(labelled), len(scored))


def _locates(answer: Answer) -> bool:
    return bool(answer.turns) or not answer.present


def _left_out(selected: int, labelled: int, scored: int) -> Row:
    return {"runs": scored, "unlabelled": selected - labelled, "not_evaluated": labelled - scored}


def _score_with_baselines(cases: list[Case], flagged: set[Case], true: set[Case]) -> Iterator[Row]:
    """The run-length baseline flags the same number of cases, picking the longest runs or the latest turns."""
    longest = set(heapq.nlargest(len(flagged), cases, key=lambda case: (case[1], digest(case[0]))))
    for name, chosen in (("subject", flagged), ("always-yes", set(cases)), ("run-length", longest)):
        tally = Counter((case[0], case in chosen, case in true) for case in cases)
        counts = [
            (tally[id, True, True], tally[id, True, False], tally[id, False, True], tally[id, False, False])
            for id in dict.fromkeys(id for id, _ in cases)
        ]
        yield {"predictor": name} | statistics.score(counts)


def blame(
    run_ids: Sequence[str], predicted: Answers, truth: Answers, speakers: Mapping[str, list[tuple[int, str]]]
) -> Iterator[Row]:
    """Accuracy over the runs with an answer, and over all labelled runs with no answer as a miss."""
    guesses = {id: _first_worker(speakers.get(id, [])) for id in run_ids if id in truth}
    for unit, is_right in (("agent", _same_agent), ("turn", _same_turn)):
        labelled = [id for id in guesses if (truth[id].agent if unit == "agent" else truth[id].turns)]
        answered = [id for id in labelled if id in predicted]
        for over, ids in (("answered", answered), ("labelled", labelled)) if labelled else ():
            for name, answers in (("subject", predicted), ("first-worker", guesses)):
                right = sum(id in answers and is_right(answers[id], truth[id]) for id in ids)
                row = {"unit": unit, "over": over, "predictor": name, "right": right, "runs": len(ids)}
                yield row | statistics.share("accuracy", right, len(ids))


def _first_worker(turns: list[tuple[int, str]]) -> Answer:
    """The first turn of an agent other than the one that began; failing that, the first turn."""
    if not turns:
        return Answer(False)
    turn, agent = next((each for each in turns if each[1] != turns[0][1]), turns[0])
    return Answer(True, frozenset([turn]), agent)


def _same_agent(predicted: Answer, truth: Answer) -> bool:
    return fold(predicted.agent or "") == fold(truth.agent or "")


def _same_turn(predicted: Answer, truth: Answer) -> bool:
    return bool(predicted.turns) and min(predicted.turns) == min(truth.turns)
