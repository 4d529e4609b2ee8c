"""The `cudnn` target over ranges. With no GPU, its programs run on the interpreter, and its source is compiled."""

import json

import numpy as np
import pytest

from tests.compiler.networks import assert_close
from tests.ranges.networks import ENCODER, SEGMENTER, TAGGER, inputs_at, ranged
from tests.ranges.test_operators import CASES, case, taken
from tests.targets.cudnn.helpers import TOLERANCES, Built, needs_nvcc
from tests.targets.cudnn.meaning import meaning_of
from tests.targets.cudnn.networks import as_written, assert_same_but_for_ties, calibration_of
from workbench.base.errors import InputError
from workbench.compiler.interpreter import interpret
from workbench.network.importers.onnx_file import read_onnx
from workbench.network.passes.simplify import fold_at_batch, simplify
from workbench.network.reference.evaluator import Reference
from workbench.precision.pipeline import Mix, write_mix
from workbench.targets.cudnn.kernel_table import compile_for_cudnn
from workbench.targets.cudnn.spec import TARGET

# Large enough for the runtime's kernels, with the sizes that each is run at.
NETWORKS = {
    "encoder": (
        ENCODER.replace("64x32", "300x128").replace("32", "128").replace("s_4", "s_8"),
        {"T": "1:256"},
        [(256,), (1,), (2,), (17,), (64,), (129,), (255,), (17,)],
    ),
    "segmenter": (
        SEGMENTER,
        {"H": "4:160", "W": "4:256"},
        [(4, 4), (36, 100), (160, 256), (8, 252), (132, 12), (4, 4)],
    ),
    "tagger": (TAGGER, {"N": "1:5", "T": "1:100"}, [(1, 1), (5, 100), (2, 7), (3, 33), (1, 100)]),
}
ENGINES = [
    ("encoder", "fp32", {"Convolution", "Product", "RowNorm"}),
    ("encoder", "fp16", {"Convolution", "Attention", "RowNorm"}),
    ("encoder", "int8", {"Convolution", "RowNorm"}),
    ("segmenter", "fp32", {"Convolution"}),
    ("segmenter", "fp16", {"Convolution"}),
    ("segmenter", "int8", {"Convolution"}),
    ("tagger", "fp32", {"Recurrence"}),
    ("tagger", "fp16", {"Recurrence"}),
]


def network_and_inputs(folder, name):
    text, ranges, sizes = NETWORKS[name]
    model = ranged(folder, text, **ranges)
    return model, [inputs_at(model, dict(zip(ranges, each, strict=True)), seed) for seed, each in enumerate(sizes)]


def check(outputs, model, written, inputs, precision):
    if precision == "int8":
        assert_same_but_for_ties(outputs, as_written(written, inputs))
    else:
        assert_close(outputs, Reference(model).run(inputs), TOLERANCES[precision])


@pytest.mark.sweep(2)
@pytest.mark.parametrize(("name", "precision", "kinds"), ENGINES)
def test_the_runtimes_kernels_take_ranges(tmp_path, name, precision, kinds):
    model, runs = network_and_inputs(tmp_path, name)
    written = simplify(model)
    write_mix(written, Mix(precision, {}, TARGET.scheme, calibration_of(model) if precision == "int8" else None))
    compilation = compile_for_cudnn(fold_at_batch(written, 1))
    assert compilation.blockers() == []
    assert {type(each).__name__ for each in compilation.program.operations} >= kinds
    for inputs in runs:
        check(interpret(compilation.program, inputs, meaning_of), model, written, inputs, precision)


@pytest.mark.sweep(2)
@pytest.mark.parametrize("name", [name for name in CASES if name != "rnn"])
def test_its_program_is_right_at_every_size(tmp_path, name):
    model, runs = case(tmp_path, name)
    compilation = compile_for_cudnn(model)
    assert compilation.blockers() == []
    for inputs, expected, _ in taken(compilation.program, runs):
        assert_close(interpret(compilation.program, inputs, meaning_of), expected, 2e-5)


def test_a_recurrent_layer_that_it_would_unroll_is_a_blocker(tmp_path):
    (blocker,) = compile_for_cudnn(case(tmp_path, "rnn")[0]).blockers()
    assert blocker.op == "RNN" and "needs a fixed size" in blocker.reason


@needs_nvcc
@pytest.mark.pool("cuda kernels")
def test_an_engine_compiles_and_links_with_one_set_of_weights(tmp_path):
    model, _ = network_and_inputs(tmp_path, "encoder")
    built = Built(model, tmp_path / "engine", "fp16", c_name="net", autotune=False)
    assert not [line for line in built.log.lines if "warning" in line]
    description = json.loads((built.folder / "engine.json").read_text())
    assert "T is 1 to 256" in description["size_rule"] and description["usual_shapes"] == [[1, 256]] * 2
    weights = 2 * 128 * (40 + 300 + 4 * 128)
    assert weights <= (built.folder / "weights.bin").stat().st_size < 1.1 * weights
    with pytest.raises(InputError, match="no list of batch sizes"):
        Built(model, tmp_path / "other", batches="1,2")


@pytest.mark.gpu
@pytest.mark.parametrize(("name", "precision"), [each[:2] for each in ENGINES])
def test_one_engine_is_right_at_each_size_in_any_order(tmp_path, name, precision):
    model, runs = network_and_inputs(tmp_path, name)
    built = Built(model, tmp_path / "engine", precision)
    written = read_onnx(built.folder / "model.onnx")
    with built.open() as runner:
        for inputs in runs:
            check(runner.run(inputs), model, written, inputs, precision)
        with pytest.raises(InputError, match="out of range"):
            runner.run({name: np.repeat(x, 300, axis=1 + (x.ndim == 4)) for name, x in runs[0].items()})
        with pytest.raises(RuntimeError, match="The engine takes"):
            runner.engine.launch()
        check(runner.run(runs[1]), model, written, runs[1], precision)
        assert len(runner.profile(runs[1], 1)) == len(built.outcome.layers)


@pytest.mark.gpu
@pytest.mark.parametrize("name", [name for name in CASES if name != "rnn"])
def test_generated_loops_are_right_at_every_size(tmp_path, name):
    model, runs = case(tmp_path, name)
    with Built(model, tmp_path / "engine", autotune=False).open() as runner:
        for inputs, expected, _ in taken(compile_for_cudnn(model).program, runs):
            assert_close(runner.run(inputs), expected, 5e-5)
