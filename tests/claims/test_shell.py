"""What a shell command does."""

import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tracekit.claims import commands, shell


@pytest.mark.parametrize(
    ("script", "actions"),
    [
        ("cd deploy && ls -la", set()),
        ("./scripts/deploy.sh staging", {"deploy", "run"}),
        ("npm run deploy:prod", {"deploy", "run"}),
        ('grep -rn "rm -rf; git push" .', set()),
        ('grep ">" notes.txt 2>/dev/null', set()),
        ("echo 'git commit' > todo.txt", {"write"}),
        ("git commit -m 'do not push'", {"commit"}),
        ("git add . && git commit -m x\ngit push", {"update", "commit", "push"}),
        ("git push --dry-run", set()),
        ("CI=1 timeout 60 python3 -m pytest -q 2>&1 | tail -5", {"test"}),
        ("uv run pytest tests/", {"test"}),
        ("sudo bash -c 'systemctl restart web'", {"restart"}),
        ("find . -name '*.pyc' -exec rm {} \\;", {"delete"}),
        ("cat > a.sh <<'EOF'\nrm -rf it's\ngit push\nEOF\nls", {"write"}),
        ("# don't push\nmkdir out", {"create"}),
        ("mkdir out; echo 'unclosed", {"create"}),
        ('python -c \'open("a", "w").write("x")\'', {"run", "write"}),
    ],
)
def test_actions(script, actions):
    assert shell.actions_of(script) == actions


def test_files_follow_cd_and_ignore_quoted_text():
    script = "cd src; sed -i 's/a > b/c/' one.py && echo 'x > y' >> two.txt; cat three.md | tee /tmp/four"
    assert shell.written_files(script) == ["src/one.py", "src/two.txt", "/tmp/four"]
    assert shell.shown_files(script) == ["src/three.md"]


@given(st.text("ab é\t'\"\\$", max_size=20))
def test_arguments_are_unquoted_as_shlex_does(written):
    script = f"echo {written} end"
    try:
        expected = shlex.split(script)
    except ValueError:  # An unclosed quote ends the command.
        assert commands.split(script)[0].arguments[-1:] != ("end",)
    else:
        assert commands.split(script) == (commands.Command("echo", tuple(expected[1:]), ()),)
