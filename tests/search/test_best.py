import pytest

from tests.measured import accuracy, latency
from workbench.search.best import MeasuredEngine, default_budget, recommend
from workbench.targets.engine_spec import Budget


def best(budget, **engines):
    entrants = [
        MeasuredEngine(
            name, name, "c", "int8", "fp32" if name in ("full", "exact") else "int8", found, latency(ms, sitting="one")
        )
        for name, (ms, found) in engines.items()
    ]
    return recommend(entrants, budget, is_default_budget=False, batch=1)


def verdicts(found):
    return [(each.engine, found.verdict_on(each)) for each in found.standings]


def test_the_fastest_within_the_budget_is_chosen():
    found = best(Budget(min_agreement=99), full=(4, accuracy(100)), low=(1, accuracy(97, 2)), mix=(2, accuracy(99, 1)))
    assert verdicts(found) == [("low", "misses the budget"), ("mix", "best"), ("full", "slower")]
    assert found.sentences[1:] == [
        "The next, full, takes 2.00 times as long.",
        "low is faster, but has 97.00% agreement and a largest error of 2.",
    ]


def test_a_tie_is_called_one_and_goes_to_the_more_exact_engine():
    found = best(
        Budget(min_agreement=99),
        low=(1, accuracy(99.5, 0.1)),
        half=(1.005, accuracy(100, 0.3)),
        full=(1.01, accuracy(100, 0.2)),
        exact=(1.03, accuracy(100)),  # It ties with `full`, and not with the fastest.
    )
    assert verdicts(found)[:3] == [("low", "tie"), ("half", "tie"), ("full", "best")]
    assert "a tie goes to the more exact engine" in found.sentences[1]


@pytest.mark.parametrize(("budget", "closest"), [(Budget(min_agreement=100), "agrees"), (Budget(max_error=0), "near")])
def test_with_none_in_the_budget_the_closest_is_named(budget, closest):
    found = best(budget, quick=(1, accuracy(96, 3)), agrees=(2, accuracy(99, 2)), near=(3, accuracy(98, 1)))
    assert (found.is_met, found.engine, found.verdict_on(found.chosen)) == (False, closest, "closest")


def test_an_engine_that_gives_nan_is_not_chosen_for_its_agreement():
    found = best(Budget(min_agreement=99), half=(1, accuracy(100, not_finite=3)), full=(2, accuracy(100)))
    assert (found.engine, found.standings[0].largest_error) == ("full", None)


def values(error_of_range, error=0.0, **fields):
    return accuracy(error=error, read_as="values", error_of_range=error_of_range, **fields)


def test_the_default_budget_counts_answers_only_on_real_samples():
    assert default_budget(accuracy(100, read_as="answers")) == Budget(min_agreement=99)
    assert default_budget(values(0)) == default_budget(accuracy(100, data="random")) == Budget(is_good=True)


@pytest.mark.parametrize("data", ["validation", "random"])
def test_by_default_plain_values_are_good_in_every_channel(data):
    """The first has the smaller error, but in a channel with a narrow range."""
    engines = {"low": (1, values(3, 0.01, data=data)), "half": (2, values(0.8, 0.5, data=data))}
    assert best(Budget(is_good=True), **engines, full=(3, values(0, data=data))).engine == "half"


@pytest.mark.parametrize("budget", [Budget(min_agreement=50), Budget(max_error=100)])
def test_a_poor_engine_is_not_recommended_however_loose_the_budget(budget):
    found = best(budget, low=(1, accuracy(90, 1)), mix=(2, accuracy(96, 1)))
    assert [(each.quality, found.verdict_on(each)) for each in found.standings] == [("poor", "poor"), ("fair", "best")]
    assert found.sentences[-1].startswith("low is faster, but is poor")


def test_a_poor_engine_is_not_the_closest_while_there_is_another():
    found = best(Budget(max_error=0), low=(1, values(20, 0.1)), mix=(2, values(2, 0.3)))
    assert (found.is_met, found.engine) == (False, "mix")
    assert "none is recommended" in best(Budget(max_error=1), low=(1, values(20, 0.1))).sentences[0]


def test_with_too_few_samples_fp32_is_recommended_and_the_number_is_given():
    found = best(Budget(min_agreement=99.9), low=(1, accuracy(100, samples=30)), full=(2, accuracy(100, samples=30)))
    assert (found.is_met, found.engine, found.samples_needed) == (True, "full", 271)
    assert "needs at least 271 samples" in found.sentences[-1]


def test_a_warning_names_its_engines():
    warnings = {"a": ["Busy."], "b": ["Busy.", "Drifted."], "c": []}
    entrants = [
        MeasuredEngine(name, name, "c", "fp32", "fp32", accuracy(100), latency(1, warnings=own))
        for name, own in warnings.items()
    ]
    found = recommend(entrants, Budget(min_agreement=99), is_default_budget=False, batch=1)
    assert found.warnings == ("a, b: Busy.", "b: Drifted.")
