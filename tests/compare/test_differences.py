import itertools
import random
import runpy
from pathlib import Path
from statistics import fmean

import pytest
from pytest import approx
from scipy import stats as scipy
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.power import TTestPower
from statsmodels.stats.proportion import confint_proportions_2indep, proportion_confint

from tracekit.compare import budget, stats, verdicts

SIMULATION = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/simulate_ablations.py"))


def sample(seed, count, mean=0.0, spread=1.0):
    chance = random.Random(seed)
    return [chance.gauss(mean, spread) for _ in range(count)]


def figures(theirs):
    return approx((*theirs.confidence_interval(), theirs.pvalue), rel=1e-6)


@pytest.mark.parametrize("df", [1, 2, 3.7, 49, 5000, 200_000])
def test_students_t_agrees_with_scipy(df):
    assert stats.t_95(df) == approx(scipy.t.ppf(0.975, df))
    for t in (0, 0.01, 1, -2.5, 8):
        assert stats.t_tails(t, df) == approx(2 * scipy.t.sf(abs(t), df), rel=1e-6)


@pytest.mark.parametrize("count", [2, 5, 50, 900])
def test_paired_and_welch_agree_with_scipy(count):
    a, b, c = sample(1, count), sample(2, count, 0.3), sample(3, count + 7, 1, 4)
    paired, welch = stats.paired(a, b), stats.unpaired(a, c)
    assert (paired.low, paired.high, paired.p) == figures(scipy.ttest_rel(b, a))
    assert (welch.low, welch.high, welch.p) == figures(scipy.ttest_ind(c, a, equal_var=False))


@pytest.mark.parametrize(("x", "n", "y", "m"), [(3, 10, 9, 12), (0, 5, 0, 5), (40, 40, 20, 90)])
def test_shares_agree_with_statsmodels(x, n, y, m):
    found = stats.unpaired_shares([1] * x + [0] * (n - x), [1] * y + [0] * (m - y))
    assert (found.low, found.high) == approx(confint_proportions_2indep(y, m, x, n, method="agresti-caffo"))


@pytest.mark.parametrize("values", [[0.04], [0.01, 0.04, 0.03, 0.005], [0.5, 0.5, 0.9, 0.011]])
def test_holm_agrees_with_statsmodels(values):
    assert stats.holm(values) == approx(list(multipletests(values, method="holm")[1]))


def test_tasks_needed_are_near_statsmodels():
    a, b = sample(1, 30), sample(2, 30)
    found = stats.paired(a, b)
    effect = abs(scipy.ttest_rel(b, a).statistic) / 30**0.5
    needed = TTestPower().solve_power(effect, alpha=0.05, power=0.8)
    assert stats.units_needed(found, 0.0) == approx(needed, abs=3)


@pytest.mark.parametrize(("count", "verdict"), [(1, "inconclusive"), (5, "inconclusive"), (72, "equivalent")])
def test_no_difference_at_all_gets_an_exact_bound(count, verdict):
    found = stats.paired([1.0] * count, [1.0] * count, 1.0)
    assert -found.low == found.high == approx(proportion_confint(0, count, method="beta")[1])
    assert verdicts.verdict(found, 0.05) == verdict


@pytest.mark.parametrize(("count", "verdict"), [(3, "inconclusive"), (6, "better")])
def test_a_clean_sweep_needs_enough_tasks(count, verdict):
    found = stats.paired([0.0] * count, [1.0] * count, 1.0)
    stats.adjust([found])
    assert verdicts.verdict(found, 0.05) == verdict


def test_one_run_among_many_varied_ones_shows_nothing():
    assert stats.unpaired(sample(1, 200), [0.1]).p == 1


def test_pass_rates_match_counting_every_draw():
    for c, k in itertools.product(range(6), range(1, 6)):
        draws = list(itertools.combinations([True] * c + [False] * (5 - c), k))
        assert stats.pass_hat(c, 5, k) == approx(fmean(map(all, draws)))
        assert stats.pass_at(c, 5, k) == approx(fmean(map(any, draws)))


@pytest.mark.parametrize("p", [0.05, 0.4, 0.9])
def test_past_the_trials_pass_at_k_is_an_upper_bound(p):
    expected = sum(scipy.binom.pmf(c, 2, p) * stats.pass_at(c, 2, 5) for c in range(3))
    assert expected >= 1 - (1 - p) ** 5


@pytest.mark.parametrize(("k", "tries"), [(0.5, 1), (1, 1), (1.375, 1.5), (2.25, 3)])
def test_retrying_only_failures_buys_more_tries(k, tries):
    # With 1 success in 4, a second try is needed 3 times in 4 and a third every other time.
    assert budget.tries_bought([("t", 1, 4, 0, 4)], k) == approx(tries)


def test_a_vote_draws_ties_by_lot():
    tries = [("4", True), ("4", True), ("5", False), ("6", False)]
    assert [budget.vote(tries, k) for k in (1, 3, 4)] == approx([1 / 2, 2 / 3, 1])


@pytest.mark.slow
@pytest.mark.parametrize("name", SIMULATION["CASES"])
def test_a_short_simulation_is_near_its_target(name):
    _, low, high = SIMULATION["CASES"][name]
    assert low - 0.02 <= SIMULATION["measure"](name, 300) <= high + 0.02  # Few draws are noisier.
