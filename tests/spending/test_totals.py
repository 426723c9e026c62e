"""Spend by a key is a sum over the runs, whatever the key."""

import pytest
from builders import START_NS, Trace, store_of

import tracekit

DAY = 86_400 * 10**9
PRICES = {"big": {"input": 1000, "output": 0}, "small": {"input": 100, "output": 0}}


def run(agent, models, day=0, **attributes):
    trace = Trace(START_NS + day * DAY)
    root = trace.agent(agent, attributes=attributes)
    for model in models:
        trace.turn(root, usage=(1000, 10), model=model)
    return trace


@pytest.fixture
def store():
    won, lost = {"tracekit.success": True}, {"tracekit.success": False}
    whole = Trace()  # Its usage belongs to no turn.
    usage = {
        "gen_ai.usage.input_tokens": 5000,
        "gen_ai.usage.output_tokens": 1,
        "gen_ai.request.model": "small",
    }
    whole.turn(whole.agent("batch", attributes=usage), usage=None, model="small")
    return store_of(
        run("desk", ["big", "small"], **won, **{"user.id": "ann", "tracekit.tag.customer_id": "c1"}),
        run("desk", ["big", "big"], 8, **lost, **{"user.id": "ann", "tracekit.tag.customer_id": "c2"}),
        run("desk", ["small"], 8, **{"tracekit.tag.plan": "free", "tracekit.tag.customer_id": "c2"}),
        run("odd", ["unheard-of"], **won),
        whole,
        prices=PRICES,
    )


def costs(store, by):
    return dict(store.cost(by).groups.select("key", "cost_usd").iter_rows())


@pytest.mark.slow
@pytest.mark.parametrize("by", ["agent", "model", "user", "customer", "day", "week", "month", "exit_reason"])
def test_groups_add_up_to_the_runs(store, by):
    cost, runs = store.cost(by), store.runs()
    for name in ("cost_usd", "input_tokens", "output_tokens"):
        assert cost.groups[name].sum() == pytest.approx(runs[name].sum())
        assert getattr(cost.total, name) == pytest.approx(runs[name].sum())


def test_each_key(store):
    assert costs(store, "model") == pytest.approx({"big": 3, "small": 0.7, "unheard-of": None})
    assert costs(store, "user") == pytest.approx({"ann": 3.1, None: 0.6})
    assert costs(store, "customer") == pytest.approx({"c2": 2.1, "c1": 1.1, None: 0.5})
    assert list(costs(store, "week").values()) == pytest.approx([1.6, 2.1])
    assert costs(store, "tag") == pytest.approx(
        {"customer_id=c2": 2.1, "customer_id=c1": 1.1, None: 0.5, "plan=free": 0.1}
    )
    assert "more than the total" in store.cost("tag").notes[-1]
    with pytest.raises(tracekit.TracekitError, match="no column or tag called 'costumer'"):
        store.cost("costumer")


def test_cost_per_success_counts_only_priced_runs_with_an_outcome(store):
    cost = store.cost()
    assert (cost.total.cost_per_success, cost.total.failed_cost_usd) == pytest.approx((3.1, 2))
    assert (cost.total.succeeded, cost.total.failed, cost.total.unpriced_runs) == (2, 1, 1)
    assert "No price is known for unheard-of" in cost.notes[0]
    assert store.cost(agent="batch").total.failed_cost_usd is None


def test_no_runs(store):
    cost = store.session().cost(since="2999-01-01")
    assert (cost.total.runs, cost.total.cost_usd, cost.groups.height, cost.inputs) == (0, None, 0, [])


@pytest.mark.parametrize(
    ("by", "hint"),
    [("tags", "did you mean tag"), ("tool", "each tool's results"), ("zzz", "use agent, model")],
)
def test_an_unknown_key_names_those_that_work(store, by, hint):
    with pytest.raises(tracekit.TracekitError, match=hint):
        store.cost(by)


def test_the_page_says_what_its_figures_leave_out(store):
    page = store.cost()._repr_html_()
    assert "among the 3 runs with an outcome" in page
    assert "5,000 of the 11,000 input tokens were recorded for a whole agent" in page


def test_a_tag_may_be_named_like_a_column_of_the_table():
    cost = store_of(run("desk", ["big"], **{"tracekit.tag.cost": "centre-7"}), prices=PRICES).cost("cost")
    assert "centre-7" in cost._repr_html_()


def test_a_secret_in_a_sentence_is_masked():
    cost = store_of(run("desk", ["sk-proj-" + "a1B2c3D4e5" * 9])).cost()
    assert "No price is known" in cost.notes[0]
    assert "c3D4" not in cost._repr_html_()


def test_a_listed_model_without_output_tokens_is_not_said_to_lack_a_price():
    trace = Trace()
    usage = {"gen_ai.usage.input_tokens": 50}
    trace.turn(trace.agent("desk"), usage=None, model="gpt-4o", attributes=usage)
    assert "lack token counts" in store_of(trace).cost().notes[0]
