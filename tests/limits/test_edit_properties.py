"""Properties of formulas, of edits with undo, and of saving and reopening."""

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from tests.limits.strategies import seeded, value_or_refusal
from tests.support import network, write_network
from workbench import InputError, Workspace
from workbench.network.reference.evaluator import Reference, unoptimized
from workbench.repair.apply import apply_edit
from workbench.repair.edits import Replace

X = np.float32([[-1.5, -0.25, 0.5, 2]])
FUNCTIONS = {"abs": np.abs, "tanh": np.tanh, "sin": np.sin, "relu": lambda x: np.maximum(x, 0), "-": np.negative}
OPERATORS = {"+": np.add, "-": np.subtract, "*": np.multiply, ".*": np.multiply}
# Each is a formula with its value at X, worked out without the parser.
FORMULAS = st.recursive(
    st.sampled_from([("x", X), ("x1", X), ("0.5", 0.5), ("2", 2), ("pi", np.pi), ("[1, -2, 3, 0]", [1, -2, 3, 0])]),
    lambda inner: (
        st.builds(lambda f, a: (f"{f}({a[0]})", FUNCTIONS[f](a[1])), st.sampled_from(list(FUNCTIONS)), inner)
        | st.builds(
            lambda op, a, b: (f"({a[0]}) {op} ({b[0]})", OPERATORS[op](a[1], b[1])),
            *(st.sampled_from(list(OPERATORS)), inner, inner),
        )
        | st.builds(lambda a, b: (f"max({a[0]}, {b[0]})", np.maximum(a[1], b[1])), inner, inner)
        | st.builds(lambda a, b: (f"({a[0]}) / (1 + ({b[0]})^2)", a[1] / (1 + np.square(b[1]))), inner, inner)
    ),
    max_leaves=6,
)
PIECES = [*"x1.e+-*/^()[], \n\0'层", "tanh(", "clip(", "1e999", "9" * 400, "1j", "lambda:", "__import__", "f'{x}'"]
NAMES = st.text(min_size=1, max_size=6)


@pytest.fixture(scope="module")
def relu(tmp_path_factory):
    return network(tmp_path_factory.mktemp("formula"), "n (float[1, 4] x) => (float[1, 4] y) { y = Relu(x) }")


def replacing(formula):
    return Replace(layer="Relu", replacement="formula", settings={"formula": formula})


@seeded(50)
@given(FORMULAS)
def test_a_formula_computes_what_it_says(relu, formula):
    text, expected = formula
    assume("x" in text.replace("max", ""))
    actual = Reference(apply_edit(relu, replacing(text)), unoptimized()).run({"x": X})["y"]
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-5)


@seeded(200)
@given(st.lists(st.sampled_from(PIECES), max_size=8).map("".join) | st.text(max_size=8))
def test_any_text_is_a_formula_or_is_refused(relu, text):
    value_or_refusal(apply_edit, relu, replacing(text))


LAYERS, ENDS = st.sampled_from(["Gemm", "Relu", "Tanh", "Neg"]), st.sampled_from(["x", "y", "a", "b"])
EDITS = st.one_of(
    st.builds(lambda layer, f: ("replace", (layer, "formula", {"formula": f[0]}), {}), LAYERS, FORMULAS),
    st.builds(lambda layer: ("replace", (layer, "identity"), {}), LAYERS),
    st.builds(lambda old, new: ("rename", (old, new), {}), ENDS, ENDS | NAMES),
    st.builds(lambda side, layer: ("cut", (), {side: [layer]}), st.sampled_from(["inputs", "outputs"]), LAYERS),
    st.builds(lambda batch: ("set_shapes", ({"x": (batch, 4)},), {}), st.integers(0, 3) | NAMES),
    st.builds(lambda layer, to: ("pin", (layer, to), {}), LAYERS, st.sampled_from(["fp32", "int8", None])),
    st.builds(lambda mean: ("set_data", (), {"steps": {"mean": mean}}), st.floats()),
    st.builds(lambda names: ("set_class_names", (names,), {}), st.lists(NAMES, min_size=4, max_size=4)),
    st.builds(lambda number: ("remove_edit", (number,), {}), st.integers(0, 2)),
)
STEPS = st.lists(EDITS | st.sampled_from(["undo", "redo", "reopen"]), min_size=4, max_size=12)


@pytest.fixture(scope="module")
def opened(tmp_path_factory):
    text = "n (float[batch, 4] x) => (float[batch, 4] y) { a = Gemm(x, w) b = Relu(a) c = Tanh(b) y = Neg(c) }"
    folder = tmp_path_factory.mktemp("edits")
    with Workspace() as workspace:
        workspace.set_source(write_network(folder / "n.onnx", text, {"w": np.eye(4)})).result()
        workspace.save(folder / "p.wbproj")
        yield workspace


@seeded(10)
@given(STEPS)
def test_undo_redo_and_reopening_give_back_what_was_there(opened, steps):
    """`seen` is what the history should hold, and `at` the present place in it."""
    while opened.undo_name:
        opened.undo()
    opened.set_data(steps={"padding": 1}).result()  # That empties what the last case left to redo.
    seen, at = [(opened.project.recipe, opened.inspect().result())], 0
    for step in steps:
        if step == "undo" and at:
            opened.undo()
            at -= 1
        elif step == "redo":
            opened.redo()
            at = min(at + 1, len(seen) - 1)
        elif step == "reopen":
            content = opened.save().read_bytes()
            with Workspace(opened.path) as again:
                assert again.project == opened.project
                assert again.inspect().result() == seen[at][1]
                assert again.save().read_bytes() == content
        elif step != "undo":
            try:
                getattr(opened, step[0])(*step[1], **step[2]).result()
            except InputError:
                assert opened.project.recipe == seen[at][0]
            if opened.project.recipe != seen[at][0]:
                seen[at + 1 :], at = [(opened.project.recipe, opened.inspect().result())], at + 1
        assert (opened.project.recipe, opened.inspect().result()) == seen[at]
        assert (opened.redo_name is not None) == (at < len(seen) - 1)
    with Workspace(opened.save()) as again:
        assert again.project == opened.project
