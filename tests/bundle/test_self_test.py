"""The self-test passes a right engine, fails a wrong one, and says so where it cannot tell. Alike in each language."""

import json
import shutil

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from tests.bundle.helpers import (
    FAILED,
    IMAGE_NETWORK,
    IMAGE_WEIGHTS,
    NOT_CHECKED,
    PASSED,
    Rows,
    engine_of,
    imported,
    redo_hashes,
    run,
    self_test,
)
from tests.bundle.real_networks import REAL_KINDS
from tests.bundle.small_networks import KINDS, detector, lstm
from tests.support import network, workbench, write_network
from tests.targets.engines import build
from workbench.bundle.manifest import EngineFacts
from workbench.bundle.tolerances import TOLERANCE
from workbench.bundle.vectors import VectorSources, write_vectors
from workbench.data.preprocessing import PRESETS
from workbench.network.graph import signature_of
from workbench.network.passes.simplify import simplify
from workbench.network.reference.synthetic_inputs import mark_settings
from workbench.network.serialization import write_onnx
from workbench.precision.emulation import Emulator
from workbench.precision.pipeline import Mix, write_mix
from workbench.targets.registry import target_named
from workbench_resources.bundle.checking import compare_output


def exported(folder, model, data=None, target="ort-cpu", precision="fp32", **facts):
    options = {"autotune": False} if target == "c" else {}
    engine = build(model, target_named(target), folder / "engine", precision, samples=data, **options)
    engine.export(folder / "bundle", samples=data, **facts)
    return folder / "bundle"


def change_weights(bundle, shape, factor):
    model = onnx.load(bundle / "model.onnx")
    (tensor,) = [each for each in model.graph.initializer if tuple(each.dims) == shape]
    tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor) * np.float32(factor), tensor.name))
    onnx.save(model, bundle / "model.onnx")
    redo_hashes(bundle)


def in_each_language(bundle):
    """A function that gives the last line of the self-test in Python, in C and, where Octave is, in the MEX test."""
    sources = ("self_test.c", "network_session.c", bundle / "network.so")
    run("cc", "-std=c99", "-Wall", "-Wextra", "-Werror", *sources, "-lm", "-pthread", "-o", "self_test", cwd=bundle)
    if has_octave := shutil.which("mkoctfile"):
        run("octave-cli", "-qf", "--eval", "build_mex", cwd=bundle)

    def outcomes(status):
        redo_hashes(bundle)
        printed = [run("./self_test", cwd=bundle, status=status)]
        printed += [run("octave-cli", "-qf", "--eval", "test_mex", cwd=bundle, status=status)] if has_octave else []
        found = {outcome for text in printed for outcome in (PASSED, FAILED, NOT_CHECKED) if outcome in text}
        return found | {self_test(bundle)[-1]}

    return outcomes


def test_scores_are_not_judged_by_the_size_of_the_boxes_beside_them(tmp_path):
    bundle = exported(tmp_path, *detector(tmp_path))
    assert self_test(bundle)[-1] == PASSED
    change_weights(bundle, (2, 16, 3, 3), 1.01)  # That moves a score by less than 1e-5 of the largest box.
    assert self_test(bundle)[-1] == FAILED


def test_each_language_holds_values_and_the_means_of_channels_to_the_same_limits(tmp_path):
    engine = engine_of(tmp_path, IMAGE_NETWORK, IMAGE_WEIGHTS, "c", batch=2, instructions="portable", weights="file")
    engine.export(bundle := tmp_path / "bundle", form="mex", package="net", preprocessing=PRESETS["imagenet"])
    outcomes, file = in_each_language(bundle), bundle / "vectors" / "output_0.npy"
    expected, allowed, typical = (np.load(file.with_name(f"{x}_0.npy")) for x in ("output", "allowed", "typical"))
    assert typical.shape == (1, 1, 4, 1, 1)
    one, channel = np.zeros((2, *expected.shape), np.float32)
    one[-1, 1, 2, 3, 4], channel[:, :, 1] = 1, TOLERANCE * typical.ravel()[1]
    for shares, status in ((0.9 * one, 0), (1.1 * one, 1), (0.9 * channel, 0), (1.1 * channel, 1)):
        np.save(file, expected + shares * allowed)
        assert outcomes(status) == {FAILED if status else PASSED}


def test_an_lstm_is_tested_and_run_on_several_steps(tmp_path):
    model, data = lstm(tmp_path, "T")
    bundle = exported(tmp_path, model, data)
    assert np.load(bundle / "vectors" / "input_0.npy").shape[1:] == (8, 1, 2) and self_test(bundle)[-1] == PASSED
    signal = np.random.default_rng(0).normal(size=(20, 1, 2)).astype(np.float32)
    expected = Emulator(model).run({"signal": signal})["level"]
    np.testing.assert_allclose(imported(bundle).predict(signal).output, expected, atol=1e-5)
    change_weights(bundle, (1, 32, 8), 0)
    assert self_test(bundle)[-1] == FAILED


def test_a_state_that_the_data_leaves_at_zero_is_not_zero_in_the_vectors(tmp_path):
    text = (
        "g (float[N,2] x, float[N,3] state) => (float[N,3] y) { a = MatMul(x, w) b = MatMul(state, r) y = Add(a, b) }"
    )
    model = network(tmp_path, text, {"w": np.ones((2, 3)), "r": np.eye(3)})
    bundle = exported(tmp_path, model, Rows(x=np.random.default_rng(0).normal(size=(20, 2)), state=np.zeros((20, 3))))
    change_weights(bundle, (3, 3), 0)
    assert self_test(bundle)[-1] == FAILED


def test_an_input_that_is_a_setting_gets_a_value_that_the_network_takes(tmp_path):
    text = """g (float[1,4] x, int64 rate) => (float[1,4] y) {
        is_usual = Equal(rate, usual)
        y = If(is_usual) <then_branch = a () => (float[1,4] t) { t = MatMul(x, w) },
                          else_branch = b () => (float[1,4] e) { e = Gather<axis=1>(x, beyond) }> }"""
    mark_settings(model := network(tmp_path, text, {"usual": 16000, "w": np.eye(4), "beyond": [0, 1, 2, 9]}))
    bundle = exported(tmp_path, model)
    assert set(np.load(bundle / "vectors" / "input_1.npy").ravel()) == {16000} and self_test(bundle)[-1] == PASSED
    change_weights(bundle, (4, 4), 1.01)
    assert self_test(bundle)[-1] == FAILED


def test_a_network_of_another_domain_and_the_first_opset_is_tested(tmp_path):
    text = """g (float[N,2] x) => (float[N,1] y) {
        y = ai.onnx.ml.LinearRegressor<coefficients=[2.0, 3.0], intercepts=[1.0]>(x) }"""
    assert self_test(exported(tmp_path, network(tmp_path, text, opset=1, domains=["ai.onnx.ml"])))[-1] == PASSED


def test_tokens_come_from_all_over_their_table(tmp_path):
    model = network(tmp_path, "g (int64[N,6] ids) => (float[N,6,4] y) { y = Gather(t, ids) }", {"t": np.eye(500, 4)})
    tokens = np.load(exported(tmp_path, model) / "vectors" / "input_0.npy")
    assert tokens.min() < 10 and 490 < tokens.max() < 500


@pytest.mark.parametrize(
    "change",
    [
        {"divisor": 256},
        {"mean": [0.485, 0.456, 0.416]},
        {"order": "bgr"},
        {"resize": "stretch"},
        {"crop_fraction": 0.7},
        {"interpolation": "bicubic"},
        {"divisor": "none"},
        None,
    ],
)
def test_any_change_to_the_preprocessing_fails(tmp_path, change):
    text = "g (float[1,3,24,24] image) => (float[1,3,1,1] y) { y = GlobalAveragePool(image) }"
    bundle = exported(tmp_path, network(tmp_path, text), preprocessing=PRESETS["imagenet"])
    assert self_test(bundle)[-2:] == ["Preprocessing: a picture is prepared as it was at export", PASSED]
    manifest = json.loads((bundle / "manifest.json").read_text())
    manifest["preprocessing"] = change and manifest["preprocessing"] | change
    (bundle / "manifest.json").write_text(json.dumps(manifest))
    assert self_test(bundle)[-2:] == ["Preprocessing: a picture is NOT prepared as it was at export", FAILED]


NOISY_POLICY = """g (float[1,4] x) => (float[1,2] mean, float[1,2] action) {
    mean = MatMul(x, w) noise = RandomNormalLike(mean) scaled = Mul(noise, spread) action = Add(mean, scaled) }"""
NOISY_WEIGHTS = {"w": np.arange(8.0).reshape(4, 2), "spread": [0.5, 2.0]}


def test_random_outputs_are_not_checked_and_the_others_still_are(tmp_path):
    bundle = exported(tmp_path, network(tmp_path, NOISY_POLICY, NOISY_WEIGHTS))
    for _ in range(3):
        assert self_test(bundle)[-3:] == [
            "action: not compared",
            "The network draws random numbers for 'action', so no test can compare that output.",
            NOT_CHECKED,
        ]
    change_weights(bundle, (4, 2), 1.01)
    assert self_test(bundle)[-1] == FAILED


def test_the_commands_say_not_checked(tmp_path):
    workbench(
        "new", write_network(tmp_path / "n.onnx", NOISY_POLICY, NOISY_WEIGHTS), "-o", project := tmp_path / "p.wbproj"
    )
    workbench("build", project, "--target", "ort-cpu")
    report = workbench("export", project, "-o", tmp_path / "bundle", "--json")
    assert (report["self_test"]["outcome"], report["quality"]) == ("not checked", "unchecked")
    assert workbench("verify", tmp_path / "bundle", "--json")["outcome"] == "not checked"


def test_an_output_that_no_input_moves_is_not_checked_in_any_language(tmp_path):
    text = "g (float[N,2] x) => (float[N,2] y) { a = Gemm(x, w, b) y = Relu(a) }"
    engine = engine_of(tmp_path, text, {"w": np.eye(2), "b": [-3e4, -3e4]}, "c", instructions="portable")
    manifest = engine.export(bundle := tmp_path / "bundle", form="mex", package="net")
    assert manifest.self_test.not_checked.startswith("The test's inputs do not make 'y' vary")
    assert in_each_language(bundle)(0) == {NOT_CHECKED}

    # With data, the inputs are made up where the network works.
    data = Rows(x=np.random.default_rng(0).normal(3e4, 5, (50, 2)))
    engine.export(tmp_path / "with data", samples=data)
    assert self_test(tmp_path / "with data")[-1] == PASSED


def test_a_few_choices_are_not_checked_unless_their_scores_are(tmp_path):
    text = """g (float[1,3,300,300] x) => (int64[1] best%s) {
        a = Conv<strides=[100,100]>(x, w) scores = Flatten(a) best = ArgMax<axis=1, keepdims=0>(scores) }"""
    for name, more, outcome in (("alone", "", NOT_CHECKED), ("both", ", float[1,18] scores", PASSED)):
        model = network(tmp_path, text % more, {"w": np.random.default_rng(0).normal(size=(2, 3, 1, 1))})
        assert self_test(exported(tmp_path / name, model))[-1] == outcome


def test_a_detector_that_suppresses_its_own_boxes_is_tested_where_it_finds_most(tmp_path):
    text = """g (float[1,40,6] x) => (float[M,4] found) {
        boxes = MatMul(x, b) logits = MatMul(x, s) across = Transpose<perm=[0,2,1]>(logits) scores = Sigmoid(across)
        kept = NonMaxSuppression(boxes, scores, most, overlap, least) rows = Gather<axis=1>(kept, two)
        table = Squeeze(boxes, zero) found = Gather(table, rows) }"""
    generator = np.random.default_rng(0)
    weights = {"b": generator.normal(size=(6, 4)), "s": generator.normal(size=(6, 1)), "two": 2, "zero": [0]}
    model = network(tmp_path, text, weights | {"most": [40], "overlap": [0.5], "least": [0.9]})
    bundle = exported(tmp_path, model)
    assert np.load(bundle / "vectors" / "output_0.npy").shape[1] > 10 and self_test(bundle)[-1] == PASSED
    change_weights(bundle, (6, 1), 0.5)
    assert self_test(bundle)[-1] == FAILED


def test_a_tie_may_go_the_other_way_and_no_other_index_may(tmp_path):
    text = "g (float[N,2] x) => (int64[N] best) { y = MatMul(x, w) best = ArgMax<axis=1, keepdims=0>(y) }"
    weights = np.zeros((2, 20_000))
    weights[1, -3:] = 1, 1 + 1e-7, -1
    bundle = exported(tmp_path, network(tmp_path, text, {"w": weights}))
    file, is_tied = bundle / "vectors" / "output_0.npy", np.load(bundle / "vectors" / "input_0.npy")[..., 1] > 0
    expected, one_other = np.load(file), np.zeros_like(is_tied)
    one_other.flat[np.argmin(is_tied)] = True
    for changed, fails in ((is_tied, False), (one_other, True)):
        np.save(file, expected - changed)
        redo_hashes(bundle)
        assert (self_test(bundle)[-1] == FAILED) == fails


@pytest.mark.sweep(2)
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("target", "precision"), [("c", "fp32"), ("c", "int8"), ("c", "fp64"), ("ort-cpu", "int8")])
def test_a_right_engine_never_fails(tmp_path, kind, target, precision):
    lines = self_test(exported(tmp_path, *KINDS[kind](tmp_path), target, precision))
    assert lines[-1] == PASSED or (lines[-1], kind, precision) == (NOT_CHECKED, "segnet", "int8"), lines


HARD_SUMS = {
    "tiny_tanh": "t0 = Mul(h, tiny) t1 = Tanh(t0) Y = Div(t1, tiny)",
    "far_sigmoid": "s0 = Sub(h, far) Y = Sigmoid(s0)",
    "far_softplus": "p0 = Sub(h, far) Y = Softplus(p0)",
    "tiny_erf": "e0 = Mul(h, tiny) Y = Erf(e0)",
    "saturated_erf": "g0 = Sub(h, far) g1 = Erf(g0) Y = Add(g1, one)",
    "steep_softmax": "m0 = Mul(h, far) Y = Softmax(m0)",
    "steep_log_softmax": "l0 = Mul(h, far) Y = LogSoftmax(l0)",
    "steep_exp": "x1 = Tanh(h) x2 = Mul(x1, far) Y = Exp(x2)",
    "offset_norm": "n0 = Add(h, offset) Y = LayerNormalization(n0, ones)",
    "offset_sum": "o0 = Add(h, offset) o1 = MatMul(o0, w) o2 = MatMul(offsets, w) Y = Sub(o1, o2)",
    "stairs": "r0 = Mul(h, offset) Y = Round(r0)",
    "near_pole": "Y = Reciprocal(h)",
}


@pytest.mark.sweep(1)
@pytest.mark.parametrize("target", ["c", "ort-cpu"])
def test_layers_that_magnify_rounding_do_not_fail_a_right_engine(tmp_path, target):
    outputs = ", ".join(f"float[1,48] {name}" for name in HARD_SUMS)
    body = " ".join(text.replace("Y", name) for name, text in HARD_SUMS.items())
    weights = {"w": np.random.default_rng(0).normal(size=(48, 48)) / 7, "ones": np.ones(48), "one": 1.0}
    weights |= {"tiny": 1e-4, "far": 15.0, "offset": 1000.0, "offsets": np.full((1, 48), 1000.0)}
    model = network(tmp_path, f"g (float[1,48] x) => ({outputs}) {{ h = MatMul(x, w) {body} }}", weights)
    print(*(lines := self_test(exported(tmp_path, model, target=target))), sep="\n")
    assert lines[-1] == PASSED


@pytest.mark.pool("real networks")
@pytest.mark.sweep(1)
@pytest.mark.parametrize("kind", REAL_KINDS)
@pytest.mark.parametrize("target", ["c", "ort-cpu"])
@pytest.mark.parametrize("precision", ["fp32", "int8", "fp64"])
def test_a_right_engine_of_a_real_network_never_fails(tmp_path, kind, target, precision):
    if precision not in target_named(target).precisions:
        pytest.skip(f"{target} has no {precision}")
    model, data, steps = REAL_KINDS[kind]()
    some = Rows(**data.read(0, 24)) if steps else data
    print(*(lines := self_test(exported(tmp_path, model, some, target, precision, preprocessing=steps))), sep="\n")
    assert lines[-1] == PASSED or (lines[-1], kind, precision) == (NOT_CHECKED, "segnet", "int8")


@pytest.mark.sweep(2)
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("precision", ["fp16", "bf16"])
def test_halves_that_are_rounded_after_each_layer_pass_with_room_to_spare(tmp_path, kind, precision):
    """The emulator stands in for a GPU."""
    model, data = KINDS[kind](tmp_path)
    write_mix(model := simplify(model), Mix(precision))
    write_onnx(model, tmp_path / "model.onnx")
    facts = EngineFacts.model_construct(target="cudnn", precision=precision, batch=1, preprocessing=None)
    test = write_vectors(tmp_path, VectorSources(data, None), facts, takes_any_length=False).self_test
    (given,), emulator = signature_of(model).inputs, Emulator(model)
    outputs = [emulator.run({given.name: case}) for case in np.load(tmp_path / "vectors" / "input_0.npy")]
    actual = np.stack([next(iter(each.values())) for each in outputs])
    error, used = compare_output(tmp_path / "vectors", 0, actual, test.tolerance)
    assert error > 0 and used < 0.5
