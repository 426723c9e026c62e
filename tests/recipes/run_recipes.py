"""The recipes of docs/frameworks.md, as printed, from a real framework to a real receiver.

`make test-recipes` installs the frameworks and runs this file. Its name keeps it out of `make test`.
"""

import os
import subprocess
from pathlib import Path

import pytest
from receive.support import Receiver
from recipes.catalogue import CODE, FOLDER, RECIPES, Run
from recipes.model import ANSWER, scripted_model

import tracekit

OFFLINE = {
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LANGSMITH_TRACING": "false",
    "HF_HUB_OFFLINE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "AGENT_FRAMEWORK_USER_AGENT_DISABLED": "true",
    "DO_NOT_TRACK": "1",
}
RUNS = """
SELECT agent, turns, exit_reason, input_tokens, output_tokens,
    (SELECT list(name || ' ' || status ORDER BY step) FROM steps WHERE run_id = runs.run_id AND kind = 'tool')
FROM runs ORDER BY started_at
"""


def run_program(recipe, folder, receiver):
    environment = Path(os.environ["RECIPE_ENVIRONMENTS"], recipe.environment)
    source = FOLDER / "programs" / recipe.program
    program = folder / f"program{source.suffix}"
    program.write_text("\n".join([*(CODE[name] for name in recipe.blocks), source.read_text()]))
    if is_node := source.suffix == ".mjs":
        (folder / "node_modules").symlink_to(environment / "node_modules")
    with scripted_model() as url:
        # Nothing else is inherited, so that no real key or endpoint is used.
        variables = OFFLINE | {
            "PATH": os.environ["PATH"],
            "HOME": str(folder),
            "PYTHONPATH": str(source.parent),
            "OPENAI_API_KEY": "scripted",
            "OPENAI_BASE_URL": url,
            "OPENAI_API_BASE": url,
            "HTTPS_PROXY": url.removesuffix("/v1"),  # It refuses, so a framework's own uploads stay here.
            "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{receiver.port}",
        }
        subprocess.run(
            ["node" if is_node else environment / "bin/python", program, *recipe.runs],
            env=variables | dict(each.split("=") for each in recipe.variables),
            check=True,
            timeout=600,
        )


def runs_in(store):
    found = []
    for agent, turns, exit_reason, input_tokens, output_tokens, calls in store.sql(RUNS).rows():
        assert (agent, input_tokens, output_tokens) == ("support", 100 * turns, 10 * turns)
        found.append(Run(turns, calls, exit_reason))
    return found


@pytest.mark.parametrize("recipe", RECIPES.values(), ids=RECIPES)
def test_a_recipe_gives_the_right_runs(recipe, tmp_path):
    if recipe.declares_cap:
        (tmp_path / "tracekit.toml").write_text("[agents.support]\nmax_turns = 3\n")
    with Receiver(tmp_path) as receiver:
        run_program(recipe, tmp_path, receiver)
    store = tracekit.open(receiver.db)
    store.export("spans.jsonl")
    assert runs_in(store) == list(recipe.runs.values())
    assert any(ANSWER in text for text in store.sql("SELECT text FROM steps WHERE text IS NOT NULL")["text"])

    without_content = tracekit.open("dropped.duckdb", content="drop")
    without_content.ingest("spans.jsonl")
    assert runs_in(without_content) == list(recipe.runs.values())
