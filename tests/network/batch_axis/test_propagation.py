import runpy

import numpy as np
import pytest

from tests.compiler.networks import NETWORKS
from tests.compiler.tricky_graphs import tricky_graph
from tests.support import network, write_network
from workbench.network.batch_axis.row_mixing import mark_row_mixing
from workbench.network.graph import signature_of
from workbench.network.reference.evaluator import Reference

RANDOM = np.random.default_rng(0)
WEIGHTS = {
    "w": RANDOM.normal(size=(1, 16, 2)),
    "r": RANDOM.normal(size=(1, 16, 4)),
    "kernel": RANDOM.normal(size=(2, 2, 3)),
    "places": RANDOM.normal(size=(50, 4, 2)),
    "zero": [0],
    "one": [1],
    "last": [-1],
    "far": [-(2**62)],
    "hundred": [100],
    "heads": [-1, 2, 2],
    "whole": [-1, 4, 2],
    "tokens": [-1, 2],
    "steps": 4,
    "yes": True,
    "huge": 1e6,
}
LOOP = """s = Shape(x) n = Gather(s, {count}) first = ReduceMax<axes=[{axis}], keepdims=0>(x) z = Shape(first)
    start = ConstantOfShape(z) h, all = Loop(n, yes, start) <body = b (int64 i, bool go, float[?,?] a) => (bool on,
    float[?,?] b, float[?,?] c) {{ on = Identity(go) row = Gather<axis={axis}>(x, i) t = Add(a, row) b = Tanh(t)
    c = Identity(b) }}> y = Transpose<perm=[{order}]>(all)"""
BRANCH = """c = Cast<to=9>(k) y = If(c) <then_branch = a () => (float[?,?,?] p) {{ p = Relu(x) }},
    else_branch = b () => (float[?,?,?] q) {{ q = Softmax<axis={axis}>(x) }}>"""
MIXING = {
    "time in an LSTM": "h = LSTM<hidden_size=4>(x, w, r) y = ArgMax<axis=-1>(h)",
    "saturated": "m = ReduceMean<axes=[0]>(x) t = Add(x, m) u = Add(t, huge) y = Tanh(u)",
    "rarely": "m = ReduceMax<axes=[0]>(x) c = Greater(m, huge) y = Where(c, m, x)",
    "softmax": "y = Softmax<axis=0>(x)",
    "running sum": "y = CumSum(x, zero)",
    "reversed": "y = Slice(x, last, far, zero, last)",
    "cut at a length": "y = Slice(x, zero, hundred, zero)",
    "convolved along time": """t = Transpose<perm=[1,2,0]>(x) c = Conv<pads=[2,0]>(t, kernel)
        y = Transpose<perm=[2,0,1]>(c)""",
    "attention over rows": "f = Flatten(x) s = Gemm<transB=1>(f, f) y = MatMul(s, f)",
    "einsum": 'y = Einsum<equation="aij,bij->ai">(x, x)',
    "position code": "n = Shape<end=1>(x) p = Slice(places, zero, n) y = Add(x, p)",
    "divided by the length": "n = Shape<end=1>(x) f = Cast<to=1>(n) y = Div(x, f)",
    "shuffled by a reshape": "t = Transpose<perm=[1,0,2]>(x) y = Reshape(t, whole)",
    "broadcast to another axis": "a = ReduceMax<axes=[1,2], keepdims=0>(x) b = Unsqueeze(a, one) y = Sub(b, a)",
    "time in a loop": LOOP.format(count="zero", axis=0, order="0,1,2"),
    "in a branch": "k = RandomUniform<shape=[1]>() " + BRANCH.format(axis=0),
}
APART = {
    "batch of an LSTM": """t = Transpose<perm=[1,0,2]>(x) h = LSTM<hidden_size=4>(t, w, r) s = Squeeze(h, one)
        u = Transpose<perm=[1,0,2]>(s) y = ArgMax<axis=-1>(u)""",
    "heads in the batch": "h = Reshape(x, heads) s = MatMul(h, h) p = Softmax(s) y = Reshape(p, whole)",
    "a row for each token": "y = Reshape(x, tokens)",
    "einsum": 'y = Einsum<equation="...ij,...kj->...ik">(x, x)',
    "noise": "n = RandomNormalLike(x) y = Add(x, n)",
    "token before each row": """s = Shape(x) e = Expand(kernel_row, s) y = Concat<axis=1>(e, x)""",
    "batch of a loop": LOOP.format(count="one", axis=1, order="1,0,2"),
    "both branches": "k = RandomUniform<shape=[1]>() " + BRANCH.format(axis=1),
}


def signature(folder, body, rows="N"):
    kind = "int64" if "ArgMax" in body else "float"
    model = network(folder, f"g (float[{rows},4,2] x) => ({kind}[] y) {{ {body} }}", WEIGHTS | {"kernel_row": [1.0, 2]})
    # One that cannot run is never marked, and would pass for a batch.
    assert Reference(model).run(signature_of(model).synthetic_inputs(4))["y"].size
    mark_row_mixing(model)
    return signature_of(model)


@pytest.mark.parametrize("name", MIXING)
def test_rows_that_can_reach_each_other_are_never_split(tmp_path, name):
    assert signature(tmp_path, MIXING[name]).mixes_rows


@pytest.mark.parametrize("name", APART)
def test_rows_that_stay_apart_are_a_batch(tmp_path, name):
    assert signature(tmp_path, APART[name]).is_batched


def test_a_fixed_length_is_time_too(tmp_path):
    assert signature(tmp_path, MIXING["time in an LSTM"], 20).mixes_rows
    assert signature(tmp_path, MIXING["position code"], 20).mixes_rows
    assert signature(tmp_path, APART["batch of an LSTM"], 20).fixed_batch == 20


def test_a_network_that_runs_on_one_row_alone_is_given_them_in_turn(tmp_path):
    model = network(tmp_path, "g (float[N,2] x) => (float[N,2] y) { y = Reshape(x, one_row) }", {"one_row": [1, 2]})
    mark_row_mixing(model)
    assert not signature_of(model).mixes_rows


@pytest.mark.parametrize("name", ["encoder", "detection_head", "mobile_blocks", "movement", "quantized"])
def test_usual_networks_are_batched(name):
    mark_row_mixing(model := NETWORKS[name]())
    assert signature_of(model).is_batched


@pytest.mark.sweep(1)
@pytest.mark.parametrize("first", range(0, 500, 20))
def test_a_network_that_is_batched_gives_the_same_for_each_row_alone(first):
    batched = 0
    for model, inputs in map(tricky_graph, range(first, first + 20)):
        mark_row_mixing(model)
        found, reference = signature_of(model), Reference(model)
        if found.fixed_batch is None:
            (together,) = reference.run(inputs).values()
            (alone,) = found.run_samples(reference.run, inputs, 1).values()
            np.testing.assert_allclose(alone, together, atol=1e-4 * np.abs(together).max())
            batched += 1
    assert batched


def test_time_steps_run_whole_in_the_engine_and_in_its_bundle(tmp_path, workspace):
    text = f"g (float[T,1,2] x) => (int64[T,1,1,1] y) {{ {MIXING['time in an LSTM']} }}"
    workspace.set_source(write_network(tmp_path / "n.onnx", text, {name: WEIGHTS[name] for name in "wr"})).result()
    x, hidden, cell, expected = RANDOM.normal(size=(20, 1, 2)).astype(np.float32), np.zeros(4), np.zeros(4), []
    for step in x[:, 0]:
        gates = (WEIGHTS["w"][0] @ step + WEIGHTS["r"][0] @ hidden).reshape(4, 4)
        into, out, forget = 1 / (1 + np.exp(-gates[:3]))
        cell = forget * cell + into * np.tanh(gates[3])
        expected.append((hidden := out * np.tanh(cell)).argmax())
    name = workspace.build("ort-cpu").result().name
    assert workspace.run(name, {"x": x}).result()["y"].ravel().tolist() == expected
    workspace.export(name, tmp_path / "bundle").result()
    bundled = runpy.run_path(str(tmp_path / "bundle" / "run.py"))["Network"]()
    assert bundled.predict({"x": x})["y"].ravel().tolist() == expected
