import numpy as np
import polars as pl
import pytest
from builders import store_of, uses
from explain.support_runs import drawn, lie, reasons, skips_policy, support
from scipy import optimize, stats

from tracekit.explain import logistic


def auc_of(store, why):
    rows = why.review.join(
        store.runs().select("run_id", bad=pl.col("source_id").str.starts_with("bad")), on="run_id"
    )
    return logistic.auc(rows["risk"].to_numpy(), rows["bad"].to_numpy())


def test_without_outcomes_runs_with_trouble_come_first_and_say_why():
    store = store_of(*(support(uses("get_order"), id=n) for n in range(20)), lie(id="lie"))
    why = store.why()
    first = why.review.row(0, named=True)
    assert (why.review.height, why.ranking.model, why.failed) == (21, "shipped", 0)
    assert store.show(first["run_id"]).run["source_id"] == "lie"
    assert first["reasons"] == [reasons(why)[0].id] and first["signs"][0] == reasons(why)[0].title
    assert why.review["risk"].is_sorted(descending=True)


@pytest.mark.slow
def test_outcomes_teach_it_what_the_shipped_model_cannot_know_and_it_measures_itself():
    untold = store_of(*drawn(400, skips_policy, labelled=lambda number: False))
    told = store_of(*drawn(400, skips_policy, labelled=lambda number: number < 200))
    why = told.why()
    assert auc_of(untold, untold.why()) < 0.7 < 0.85 < auc_of(told, why)
    assert (why.ranking.model, why.ranking.outcomes) == ("learned", 200)
    assert why.ranking.auc == pytest.approx(auc_of(told, why), abs=0.08)
    assert "called get_invoice without first calling get_policy" in why.review["signs"][0]
    assert why.review.equals(told.why().review)


@pytest.mark.slow
def test_it_does_not_claim_to_rank_random_outcomes():
    runs = drawn(
        500, lambda tools, fields, chance: chance.random() < 0.4, labelled=lambda number: number < 400
    )
    assert store_of(*runs).why().ranking.auc < 0.6


def test_risks_are_comparable_between_agents():
    def runs(agent, rate):
        found = drawn(150, lambda *given: given[-1].random() < rate, labelled=lambda number: number < 120)
        return [run | {"agent": agent} for run in found]

    review = store_of(*runs("shaky", 0.7), *runs("sound", 0.1)).why().review
    means = dict(review.group_by("agent").agg(pl.col("risk").mean()).iter_rows())
    assert means == pytest.approx({"shaky": 0.7, "sound": 0.1}, abs=0.12)


def test_the_fit_is_the_penalised_optimum():
    generator = np.random.default_rng(0)
    matrix = generator.normal(size=(200, 12)) * (generator.random((200, 12)) < 0.4)
    failed = (generator.random(200) < logistic.probability(matrix @ generator.normal(size=12))) * 1.0
    counts, start, penalty = (
        generator.integers(0, 3, 200) * 1.0,
        generator.normal(size=12) * 4,
        np.full(12, 0.5),
    )
    rows, columns = np.nonzero(matrix)
    found = logistic.fit(
        logistic.Features(rows, columns, matrix[rows, columns], 200, 12), failed, counts, start, penalty
    )

    def loss(weights):
        odds = matrix @ weights
        return counts @ (np.logaddexp(0, odds) - failed * odds) + penalty @ (weights - start) ** 2 / 2

    assert found == pytest.approx(optimize.minimize(loss, start).x, abs=0.05)


def test_auc_agrees_with_mann_whitney_on_ties():
    generator = np.random.default_rng(1)
    risks, failed = generator.integers(0, 5, 80) * 1.0, generator.random(80) < 0.3
    wins = stats.mannwhitneyu(risks[failed], risks[~failed]).statistic
    assert logistic.auc(risks, failed) == pytest.approx(wins / failed.sum() / (~failed).sum())
