from workbench.compiler.lifetimes import lifetimes, peak_size


def test_a_shortcut_stays_live_beside_the_branch_and_counts_towards_the_peak():
    spans = lifetimes([("x", "a"), ("a", "b"), ("b", "x", "y")])
    assert spans == {"x": range(3), "a": range(2), "b": range(1, 3), "y": range(2, 3)}
    assert peak_size(spans, {"x": 1, "a": 10, "b": 100, "y": 2}.get) == 111
    assert peak_size(lifetimes([]), len) == 0
