import re

import pytest
from builders import store_of, uses, write_lines
from explain.support_runs import drawn, skips_policy, support


def flat(text):
    return " ".join(text.split())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("outcomes", "says"),
    [
        pytest.param(
            [None] * 6,
            ["None has an outcome", "tracekit label", "Nothing stands out"],
            id="none",
        ),
        pytest.param([True] * 6, ["None of 6 runs failed."], id="no-failures"),
        pytest.param(
            [False] * 6,
            ["6 of 6 runs failed. No reason was found for them.", "nothing to contrast"],
            id="only-failures",
        ),
        pytest.param(
            [True, True, True, False, False, *[None] * 40],
            [
                "2 of 5 runs with an outcome failed; 40 more have none.",
                "Patterns were not sought",
                "Only 5 of 45",
            ],
            id="five",
        ),
    ],
)
def test_it_says_what_it_can_and_cannot_tell(tk, outcomes, says):
    log = write_lines(support(uses("get_order"), id=n, success=outcome) for n, outcome in enumerate(outcomes))
    out = flat(tk("why", log).out)
    assert [each for each in says if each not in out] == []


def test_an_empty_selection_is_a_success(tk, sample):
    assert "No runs" in tk("why", "--since", "2099-01-01").out
    assert '"agents": []' in tk("why", "--since", "2099-01-01", "--json").out


def test_the_printed_command_lists_a_reasons_runs(tk):
    store = store_of(*drawn(200, skips_policy))
    out = flat(tk("why", "--db", store.path, "--where", "variant=v1").out)
    id, (failed, runs) = (
        re.search(r"\[(\S+)\]", out)[1],
        re.search(r"(\d+) of the (\d+) runs that", out).groups(),
    )
    command = out.partition("[ID]: tracekit ")[2].replace("ID", id).split()
    listed = tk(*command, "-n", 0).out.splitlines()[1:]
    assert (len(listed), sum(" failed " in line for line in listed)) == (int(runs), int(failed))


def test_diagnose_opens_with_the_failed_runs(tk):
    runs = drawn(200, skips_policy)
    first, *rest = tk("diagnose", write_lines(runs)).out.splitlines()
    assert first.startswith(f"{sum(not run['success'] for run in runs)} of 200 runs failed")
    assert "without first calling get_policy" in " ".join(rest[:3])


def test_text_from_runs_cannot_move_the_cursor(tk):
    expected = [{"tool": "send_mail", "arguments": {"to": "a"}}]
    run = support(uses("send_mail", {"to": "\x1b[2J\u202e"}), success=False, expected=expected) | {
        "agent": "\x1b[31m"
    }
    out = tk("why", write_lines([run, support(id=1)]), "--all").out
    assert "send_mail got to" in out and not {"\x1b", "\u202e"} & set(out)
