"""Engines that take pictures as bytes, against the network on pictures that the project's preprocessing prepared."""

import numpy as np
import pytest
from PIL import Image

from tests.bundle.helpers import Rows
from tests.support import network
from tests.targets.engines import build, residual_cnn
from tests.targets.test_contract import TOLERANCES, every_precision, probed, skip_unless_it_runs
from workbench import InputError
from workbench.compiler.ir.program import Loop
from workbench.compiler.pipeline import compile_network
from workbench.compiler.schedule.cpu import map_vectors
from workbench.data.byte_input import ByteInput
from workbench.data.images import ImageInput
from workbench.data.preprocessing import PRESETS, Preprocessing
from workbench.jobs.reporter import Reporter
from workbench.network.graph import signature_of
from workbench.network.passes.simplify import fold_at_batch, simplify
from workbench.network.reference.evaluator import Reference
from workbench.precision.calibration.calibrate import calibrate
from workbench.precision.pipeline import Mix, write_mix
from workbench.precision.settings import Calibration
from workbench.targets.byte_input import take_bytes
from workbench.targets.c.instructions import INSTRUCTIONS, Cpu
from workbench.targets.c.kernels.table import kernel_table
from workbench.targets.cudnn.kernel_table import compile_for_cudnn
from workbench.targets.registry import TARGETS
from workbench.targets.vulkan.gpu import Gpu
from workbench.targets.vulkan.steps import compile_for_vulkan

# No two channels are treated alike, so any that are swapped show.
BGR = Preprocessing(order="bgr", divisor=200, mean=(0.4, 0.5, 0.7), deviation=(0.2, 0.3, 0.5))
GREY = Preprocessing(layout="chw", divisor=255, mean=0.1, deviation=0.3)


def pictures_for(model, steps, count):
    """Their bytes, and the network's input for them."""
    image = ImageInput.of(signature_of(model), steps)
    shape = count, image.picture.height, image.picture.width, image.picture.channels
    pixels = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    return pixels, image.rows([Image.fromarray(each.squeeze()) for each in pixels])


@pytest.mark.parametrize(
    ("declared", "steps", "opset", "taken"),
    [
        ("float[N,3,5,7]", BGR, 17, ("N", 5, 7, 3)),
        ("float[N,3,5,7]", BGR, 9, ("N", 5, 7, 3)),
        ("float[N,5,7,3]", BGR, 17, ("N", 5, 7, 3)),
        ("float[N,5,7,3]", PRESETS["imagenet"], 17, ("N", 5, 7, 3)),
        ("float[N,5,7,3]", PRESETS["none"], 17, ("N", 5, 7, 3)),
        ("float[N,1,3,5,7]", PRESETS["imagenet"], 17, ("N", 1, 5, 7, 3)),
        ("float16[N,3,5,7]", PRESETS["caffe"], 17, ("N", 5, 7, 3)),
        ("double[N,1,5,7]", GREY, 17, ("N", 5, 7, 1)),
        ("float[N,5,7]", GREY, 17, ("N", 5, 7, 1)),
        ("float[N,5,7]", GREY, 11, ("N", 5, 7, 1)),
    ],
)
@pytest.mark.parametrize("by_rows", [False, True])
def test_the_new_layers_give_what_the_preprocessing_does(tmp_path, declared, steps, opset, taken, by_rows):
    model = network(tmp_path, f"g ({declared} x) => ({declared} y) {{ y = Identity(x) }}", opset=opset)
    (pixels, values), byte_input = pictures_for(model, steps, 2), ByteInput.of(signature_of(model), steps)
    take_bytes(model, byte_input, by_rows=by_rows)
    (tensor,), pixels = signature_of(model).inputs, pixels.reshape(2, *taken[1:])
    assert (tensor.name, tensor.dtype, tensor.shape) == ("x", "uint8", taken)
    np.testing.assert_allclose(Reference(model).run({"x": pixels})["y"], values, atol=1e-6)
    np.testing.assert_array_equal(byte_input.as_bytes({"x": values})["x"], pixels)
    np.testing.assert_allclose(
        byte_input.rounded({"x": values + 0.4 * byte_input.scales.min()})["x"], values, atol=1e-6
    )


def test_a_picture_with_no_axis_of_samples_does_not_gain_one(tmp_path):
    model = network(tmp_path, "g (float[3,5,7] x) => (float[5,7] y) { y = ReduceMax<axes=[0], keepdims=0>(x) }")
    take_bytes(model, ByteInput.of(signature_of(model), BGR))
    assert signature_of(model).inputs[0].shape == (5, 7, 3) and not signature_of(model).is_batched


@pytest.mark.parametrize("value", [0.123, 50, np.nan])
def test_values_that_no_picture_gives_are_refused(tmp_path, value):
    model = residual_cnn(tmp_path)
    _, values = pictures_for(model, BGR, 1)
    values[0, 1, 2, 3] = value
    with pytest.raises(InputError, match="takes 'image' as bytes, and these values are not those of a picture"):
        ByteInput.of(signature_of(model), BGR).as_bytes({"image": values})


@pytest.mark.parametrize(
    ("inputs", "words"),
    [
        ("float[N,12] x", r"takes 'x' \(N × 12\), which is not one grey or colour picture"),
        ("float[N,3,8,8] x, float[N,2] more", "not one grey or colour picture"),
        ("uint8[N,8,8,3] x", "takes uint8, and so is not normalized"),
        ("float[N,1,8,8] x", "is for colour images"),
    ],
)
def test_a_network_that_takes_no_picture_of_floats_is_refused(tmp_path, inputs, words):
    model = network(tmp_path, f"g ({inputs}) => (float[N] y) {{ y = Cast<to=1>(x) }}")
    with pytest.raises(InputError, match=words):
        ByteInput.of(signature_of(model), BGR)


COMPILERS = {
    "c": lambda model: compile_network(model, kernel_table(Cpu(INSTRUCTIONS["avx2"]), 0)),
    "cudnn": compile_for_cudnn,
    "vulkan": lambda model: compile_for_vulkan(model, Gpu()),
}


@pytest.mark.parametrize(
    ("target", "precision"),
    [("c", "fp32"), ("c", "int8"), ("cudnn", "fp16"), ("cudnn", "int8"), ("vulkan", "fp32"), ("vulkan", "fp16")],
)
def test_the_conversion_costs_no_pass_of_its_own(tmp_path, target, precision):
    """One loop reads the bytes, and what it writes is what the first convolution reads."""
    model = simplify(residual_cnn(tmp_path, "64,64"), check=False)
    ranges = calibrate(model, Rows(image=pictures_for(model, BGR, 4)[1]), Reporter()) if precision == "int8" else None
    calibration = ranges and Calibration(ranges=ranges, method="minmax")
    byte_input = ByteInput.of(signature_of(model), BGR)
    write_mix(model, Mix(precision, {}, TARGETS[target].scheme, calibration, plain=True, has_finite_inputs=True))
    take_bytes(model, byte_input)
    program = COMPILERS[target](fold_at_batch(model, 2)).program

    def readers(buffer):
        return [each for each in program.operations if buffer in each.reads]

    (loop,) = readers(program.inputs[0].buffer)
    (stem,) = readers(loop.writes)
    assert isinstance(loop, Loop) and not isinstance(stem, Loop) and loop.layers == stem.layers[:1] == ("stem",)
    assert loop.writes.dtype.name == {"fp32": "float32", "fp16": "float16", "int8": "uint8"}[precision]


def test_on_a_cpu_the_conversion_runs_on_vectors(tmp_path):
    model = residual_cnn(tmp_path)
    take_bytes(model, ByteInput.of(signature_of(model), PRESETS["imagenet"]), by_rows=True)
    first = COMPILERS["c"](fold_at_batch(simplify(model, check=False), 2)).program.operations[0]
    assert map_vectors(first, lanes=8, threads=1).uses_vectors and first.writes.count == 2 * 8 * 8 * 3


@pytest.mark.sweep(1)
@every_precision
def test_every_target_gives_the_networks_answer(tmp_path, target, precision):
    device, model = skip_unless_it_runs(target, precision), residual_cnn(tmp_path, "9,14")
    pixels, values = pictures_for(model, BGR, 16)
    options = {"autotune": False} if "autotune" in target.options.model_fields else {}
    built = build(
        model, target, tmp_path / "e", precision, 2, None, device, Rows(image=values), bytes_by=BGR, **options
    )
    expected = Reference(model).run({"image": values[:2]})["scores"]
    with built.open() as runner:
        actual = runner.engine.run({"image": pixels[:2]})["scores"]
        np.testing.assert_allclose(actual, expected, atol=TOLERANCES[precision] * np.abs(expected).max())
        np.testing.assert_array_equal(runner.run({"image": values[:2]})["scores"], actual)


@pytest.mark.sweep(1)
@pytest.mark.parametrize("precision", ["fp16", "int8"])
def test_tensorrt_builds_it(tmp_path, precision):
    if not probed("tensorrt-rtx").can_build:
        pytest.skip("needs TensorRT-RTX")
    built = build(residual_cnn(tmp_path), TARGETS["tensorrt-rtx"], tmp_path / "e", precision, bytes_by=BGR)
    assert precision in built.outcome.ran_in and (built.folder / "engine.plan").stat().st_size > 0
