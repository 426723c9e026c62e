"""What a user had in a store. A later release may add to it, and must lose none of it."""

import json

QUERIES = {
    "spans": "SELECT trace_id, span_id, parent_id, name, start_ns, end_ns, status, attributes, resource FROM spans",
    "labels": "SELECT trace_id, span_id, kind, key, value FROM labels",
    "runs": """
        SELECT run_id, source_id, agent, turns, tool_sequence, input_tokens, turn_cap, variant, score, success, tags
        FROM runs
    """,
    "steps": "SELECT run_id, step, agent, kind, name, status, text, arguments, result FROM steps",
    "own prices": "SELECT run_id, cost_usd FROM steps WHERE name = 'house-model'",
    "users and expected calls": "SELECT run_id, user_id, expected FROM runs",
    "alerts": "SELECT id FROM alerts",
    "mutes": "SELECT target FROM alert_mutes",
}


def contents(store, names=None):
    """With `names`, only those parts: an older format has fewer."""
    found = {name: store.sql(f"{sql} ORDER BY ALL").rows() for name, sql in QUERIES.items()}
    phantoms = store.diagnose(checks="phantom-action").findings
    found["claims"] = phantoms.select("run_id", "finding_id").sort("run_id").rows()
    return json.loads(json.dumps({name: found[name] for name in names or found}))
