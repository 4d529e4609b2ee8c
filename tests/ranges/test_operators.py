"""Layers over ranges, at every size: a program takes just the sizes that ONNX Runtime takes, and gives its values."""

from itertools import product

import numpy as np
import pytest

from tests.compiler.networks import assert_close
from tests.compiler.passes.helpers import table_of
from tests.ranges.networks import ENCODER, SEGMENTER, TAGGER, inputs_at, ranged
from tests.targets.c.helpers import STRICT, need, run
from workbench.compiler.interpreter import interpret
from workbench.compiler.ir.control_flow import While
from workbench.compiler.ir.dimensions import shape_at
from workbench.compiler.ir.operations import Attention, Contraction
from workbench.compiler.kernels import KernelTable
from workbench.compiler.pipeline import compile_network
from workbench.jobs.reporter import Reporter
from workbench.network.passes.simplify import fold_at_batch, simplify
from workbench.network.reference.evaluator import CannotEvaluate, Reference
from workbench.targets.c.backend import compile_for
from workbench.targets.c.generate import generate
from workbench.targets.c.instructions import Cpu, instructions_named
from workbench.targets.c.spec import COptions


def rows(body, outputs="y", **ranges):
    declared = ", ".join(f"{'int64' if name.startswith('at') else 'float'}[] {name}" for name in outputs.split())
    return f"g(float[1,T,8] x) => ({declared}) {{ {body} }}", ranges or {"T": "1:19"}


def image(body, **ranges):
    return f"g(float[1,8,H,W] x) => (float[] y) {{ {body} }}", ranges or {"H": "1:9", "W": "5:12"}


def pair(body, **ranges):
    return f"g(float[1,A,8] a, float[1,B,8] b) => (float[] y) {{ {body} }}", ranges or {"A": "0:5", "B": "1:9"}


LENGTH = "s = Shape(x)  t = Gather(s, n_1)  one = Unsqueeze(t, i_0)"
CASES = {
    "encoder": (ENCODER, {"T": "1:37"}),
    "segmenter": (SEGMENTER, {"H": "4:13", "W": "8:40"}),
    "tagger": (TAGGER, {"T": "1:9"}),
    "batch": (TAGGER, {"N": "1:3", "T": "1:4"}),
    "rnn": rows(
        's = Transpose<perm=[1,0,2]>(x)  y, z = RNN<hidden_size=4, direction="reverse">(s, w_1x4x8, w_1x4x4)', "y z"
    ),
    "gru": rows("s = Transpose<perm=[1,0,2]>(x)  y = GRU<hidden_size=4, linear_before_reset=1>(s, w_1x12x8, w_1x12x4)"),
    "softmax": rows("a = Softmax<axis=1>(x)  b = Transpose<perm=[0,2,1]>(a)  y = Softmax(b)  z = LogSoftmax(b)", "y z"),
    "reductions": rows("y = ReduceMean(x, i_1)  z = ReduceMax(x, i_1_2)  at = ArgMax<axis=1>(x)", "y z at"),
    "long sum": rows("a = Flatten(x)  y = ReduceSumSquare(a, i_1)", T="2040:2060"),
    "ends": rows("y = Gather<axis=1>(x, n_m1)  z = Gather<axis=1>(x, i_0_2_m2)", "y z"),
    "slices": rows("y = Slice(x, i_1, i_m1, i_1)  z = Slice(x, i_m3, i_100, i_1)", "y z", T="3:9"),
    "steps": rows("y = Slice(x, i_m1, i_m100, i_1, i_m2)  z = Slice(x, i_0, i_7, i_1, i_3)", "y z"),
    "either end": rows(f"{LENGTH}  m = Sub(one, i_4)  y = Slice(x, m, i_100, i_1)", T="1:9"),
    "truncated": rows(f"{LENGTH}  m = Sub(one, i_4)  d = Div(m, i_2)  y = Slice(x, d, i_100, i_1)", T="1:9"),
    "halves": rows("a, b = Split<axis=1, num_outputs=2>(x)  y = Mul(a, b)", T="2:12"),
    "pairs": rows("a = Reshape(x, i_1_m1_16)  y = MatMul(a, w_16x5)"),
    "flat": rows("a = Transpose<perm=[0,2,1]>(x)  b = Reshape(a, i_m1)  y = Exp(b)"),
    "products": rows("a = Transpose<perm=[0,2,1]>(x)  y = MatMul(x, a)  z = MatMul(a, x)", "y z", T="1:40"),
    "einsum": rows('y = Einsum<equation="bik,bjk->bji">(x, x)'),
    "causal": rows(
        f"{LENGTH}  n = Concat<axis=0>(one, one)  o = Expand(s_1, n)  l = Trilu<upper=0>(o)  y = MatMul(l, x)"
    ),
    "positions": rows(f"{LENGTH}  e = Add(t, t)  at = Range(t, e, n_2)  y = Gather(w_64x3, at)", "y at"),
    "length as a value": rows(f"{LENGTH}  f = Cast<to=1>(t)  r = Sqrt(f)  y = Div(x, r)  at = Identity(s)", "y at"),
    "table": rows(f"{LENGTH}  p = Slice(w_12x8, i_0, one)  y = Add(x, p)"),
    "cumulative": rows("y = CumSum(x, n_1)  z = CumSum<reverse=1, exclusive=1>(x, n_1)", "y z"),
    "tile": rows("y = Tile(x, i_1_2_3)"),
    "top": rows("y, at = TopK<axis=1>(x, i_3)", "y at"),
    "reflect": rows('y = Pad<mode="reflect">(x, i_0_2_0_0_3_0)  z = Pad<mode="edge">(x, i_0_1_1_0_2_0)', "y z"),
    "to a multiple": rows(
        f"{LENGTH}  m = Neg(one)  r = Mod(m, i_4)  p = Concat<axis=0>(i_0_0_0_0, r, i_0)  y = Pad(x, p)"
    ),
    "sound": rows(
        "a = Transpose<perm=[0,2,1]>(x)  b = Conv<strides=[3]>(a, w_16x8x5)  y = InstanceNormalization(b, w_16, w_16a)",
        T="1:30",
    ),
    "frames": rows("a = Reshape(x, i_1_m1_1)  y = STFT(a, n_5, w_16)"),
    "cache": pair(
        "c = Concat<axis=1>(a, b)  k = Transpose<perm=[0,2,1]>(c)  s = MatMul(b, k)  p = Softmax(s)  y = MatMul(p, c)"
    ),
    "tied": pair("y = Concat<axis=2>(a, b)", A="2:6", B="4:9"),
    "same": image('y = Conv<auto_pad="SAME_UPPER", strides=[2,3]>(x, w_8x8x3x4)'),
    "dilated": image("y = Conv<dilations=[2,2], pads=[1,2,1,2], group=2>(x, w_6x4x3x3)"),
    "winograd": image(
        "a = Conv<pads=[1,1,1,1]>(x, w_32x8x3x3)  y = Conv<pads=[1,1,1,1]>(a, w_32x32x3x3)", H="1:9", W="21:26"
    ),
    "depthwise": image(
        "a = Conv<pads=[1,1,1,1], strides=[2,2], group=8>(x, w_8x1x3x3)  y = Tanh(a)", H="1:5", W="5:30"
    ),
    "transposed": image("y = ConvTranspose<strides=[2,2], pads=[1,1,1,1], output_padding=[1,1]>(x, w_8x4x3x3)"),
    "ceil": image("y = MaxPool<kernel_shape=[3,3], strides=[2,2], ceil_mode=1>(x)", H="3:9", W="5:12"),
    "average": image("y = AveragePool<kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1]>(x)"),
    "padded average": image("y = AveragePool<kernel_shape=[3,3], pads=[1,1,1,1], count_include_pad=1>(x)"),
    "excite": image("a = GlobalAveragePool(x)  b = Conv(a, w_8x8x1x1)  c = Sigmoid(b)  y = Mul(x, c)"),
    "linear": image('y = Resize<mode="linear">(x, , f_1_1_2_1p5)'),
    "cubic": image('y = Resize<mode="cubic", coordinate_transformation_mode="align_corners">(x, , f_1_1_2_3)'),
    "nearest": image('y = Resize<coordinate_transformation_mode="asymmetric", nearest_mode="floor">(x, , , i_1_8_4_7)'),
    "back": image(
        'a = Conv<strides=[2,2]>(x, w_8x8x1x1)  s = Shape(x)  b = Resize<mode="linear">(a, , , s)  y = Add(b, x)'
    ),
    "shuffle": image("a = SpaceToDepth<blocksize=2>(x)  b = Relu(a)  y = DepthToSpace<blocksize=4>(b)"),
    "heads": image(
        "a = Conv<strides=[2,2]>(x, w_8x8x1x1)  b = Reshape(a, i_1_8_m1)  c = Reshape(x, i_1_8_m1)"
        "  d = Concat<axis=2>(c, b)  e = Transpose<perm=[0,2,1]>(d)  y = Sigmoid(e)"
    ),
    "grid": image("w = Shape<start=3>(x)  n = Squeeze(w)  f = Cast<to=1>(n)  r = Range(s_0p5, f, s_1)  y = Add(x, r)"),
}


def case(folder, name):
    """The network as a backend gets it, and for each size its inputs and ONNX Runtime's outputs, if it gives any."""
    text, ranges = CASES[name]
    model, runs = ranged(folder, text, **ranges), []
    reference, spans = (
        Reference(model),
        (range(int(each.split(":")[0]), int(each.split(":")[1]) + 1) for each in ranges.values()),
    )
    for sizes in product(*spans):
        inputs = inputs_at(model, dict(zip(ranges, sizes, strict=True)), seed=len(runs))
        try:
            runs.append((inputs, reference.run(inputs)))
        except CannotEvaluate:
            runs.append((inputs, None))
    return fold_at_batch(simplify(model), 1), runs


def taken(program, runs):
    """A size at which two axes fit only because one has a single element, and is broadcast, is refused."""
    found = [(x, y, program.sizes.of([array.shape for array in x.values()])) for x, y in runs]
    assert not [sizes for _, y, sizes in found if sizes and y is None], "It takes sizes that the network refuses."
    assert sum(sizes is not None for _, _, sizes in found) >= 0.75 * sum(y is not None for _, y in runs) > 1
    return [each for each in found if each[2] is not None]


@pytest.mark.sweep(12)
@pytest.mark.parametrize("has_kernels", [False, True])
@pytest.mark.parametrize("name", CASES)
def test_one_program_is_right_at_every_size(tmp_path, name, has_kernels):
    model, runs = case(tmp_path, name)
    table = KernelTable(table_of().kernels if has_kernels else (), has_control_flow=True)
    compilation = compile_network(model, table)
    assert compilation.blockers() == []
    for inputs, expected, _ in taken(compilation.program, runs):
        assert_close(interpret(compilation.program, inputs), expected, 2e-5)


_DRIVER = r"""
#include <stdio.h>
#include <stdlib.h>
#include "net.c"
const char *__asan_default_options(void) { return "detect_stack_use_after_return=0"; }
/* Each run is the bytes of every tensor, then the shapes and the values of the inputs. The arena starts as NaN. */
int main(void) {
  char *arena = (char *)memset(malloc(NET_ARENA_BYTES), 255, NET_ARENA_BYTES);
  int64_t bytes[INPUTS + OUTPUTS], shapes[INPUTS][8];
  FILE *given = fopen("given", "rb"), *found = fopen("found", "wb");
  if (net_init(arena, NET_ARENA_BYTES, NULL, 0)) return 8;
  while (fread(bytes, sizeof bytes, 1, given) && fread(shapes, sizeof shapes, 1, given)) {
    void *tensors[INPUTS + OUTPUTS];
    const int64_t *each[INPUTS];
    for (int n = 0; n < INPUTS + OUTPUTS; ++n) tensors[n] = memset(malloc((size_t)bytes[n]), 255, (size_t)bytes[n]);
    for (int n = 0; n < INPUTS; ++n)
      if (each[n] = shapes[n], fread(tensors[n], 1, (size_t)bytes[n], given) != (size_t)bytes[n]) return 7;
    if (net_set_shapes(arena, each)) return 5;
    if (net_run_steps(arena, (const void *const *)tensors, tensors + INPUTS, 0, NET_STEPS)) return 6;
    for (int n = INPUTS; n < INPUTS + OUTPUTS; ++n) fwrite(tensors[n], 1, (size_t)bytes[n], found);
    for (int n = 0; n < INPUTS + OUTPUTS; ++n) free(tensors[n]);
  }
  free(arena);
  return fclose(given) | fclose(found);
}
"""


@pytest.mark.sweep(2)
@pytest.mark.parametrize(("instructions", "threads"), [("auto", 1), ("portable", 3)])
@pytest.mark.parametrize("name", CASES)
def test_generated_c_is_right_at_every_size_and_stays_within_its_tensors(tmp_path, name, instructions, threads):
    need("cc")
    model, runs = case(tmp_path, name)
    options, cpu = (
        COptions(c_name="net", weights="embedded", threads=threads),
        Cpu(instructions_named(instructions), threads),
    )
    program = compile_for(model, options, cpu, None, Reporter())
    generate(program, tmp_path, options, cpu)
    runs = taken(program, runs)
    with (tmp_path / "given").open("wb") as file:
        for inputs, expected, sizes in runs:
            assert [shape_at(port.shape, sizes) for port in program.outputs] == [y.shape for y in expected.values()]
            file.write(np.int64([array.nbytes for array in (*inputs.values(), *expected.values())]).tobytes())
            file.write(np.int64([np.resize(array.shape, 8) for array in inputs.values()]).tobytes())
            file.writelines(array.tobytes() for array in inputs.values())
    (tmp_path / "driver.c").write_text(_DRIVER)
    counts = f"-DINPUTS={len(program.inputs)}", f"-DOUTPUTS={len(program.outputs)}"
    checks = "-O1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"
    run("cc", "-std=c99", *STRICT, *checks, *counts, "driver.c", "-lm", "-o", "driver", cwd=tmp_path)
    run("./driver", cwd=tmp_path)
    with (tmp_path / "found").open("rb") as file:
        for _, expected, _ in runs:
            found = {name: np.fromfile(file, y.dtype, y.size).reshape(y.shape) for name, y in expected.items()}
            assert_close(found, expected, 5e-5)


def compiled(folder, text, table=None, **ranges):
    return compile_network(fold_at_batch(simplify(ranged(folder, text, **ranges)), 1), table or table_of())


def test_ranges_keep_the_fused_operations_of_fixed_sizes(tmp_path):
    seen = {}
    model = fold_at_batch(simplify(ranged(tmp_path, ENCODER, T="1:64")), 1)
    compile_network(model, table_of(), lambda name, program: seen.update({name: list(program.operations)}))
    operations = seen["inline_loops"]
    assert sum(isinstance(each, Attention) for each in operations) == 1
    merged, last = (each for each in operations if isinstance(each, Contraction))
    assert merged.filters == 96 and last.epilogue.activation.name == "tanh" and last.epilogue.residual


def test_a_recurrent_layer_is_a_loop_over_the_length_or_else_a_blocker(tmp_path):
    looped = compiled(tmp_path, TAGGER, KernelTable(has_control_flow=True), T="1:500")
    assert sum(isinstance(each, While) for each in looped.program.operations) == 2
    (blocker,) = compiled(tmp_path, TAGGER, KernelTable(), T="1:500").blockers()
    assert blocker.op == "LSTM" and "needs a fixed size" in blocker.reason


@pytest.mark.parametrize(
    ("body", "op", "reason"),
    [
        ("y = Reshape(x, i_1_7_8)", "Reshape", "fits only where T is 7"),
        ("y = Reshape(x, i_1_30_8)", "Reshape", "at any size of the ranges"),
        ("y = Squeeze(x)", "Squeeze", "names no axes"),
        ("a = Unsqueeze(x, i_3)  y = DFT<axis=1>(a)", "DFT", "needs a fixed size"),
        ('y = Resize<mode="linear", antialias=1>(x, , f_1_0p5_1)', "Resize", "antialias"),
        (
            f"{LENGTH}  c = Greater(t, n_4)  y = If(c) <then_branch = a() => (float[] p) {{ p = Exp(x) }},"
            " else_branch = b() => (float[] q) { q = Neg(x) }>",
            "If",
            "only tensors of fixed sizes",
        ),
    ],
)
def test_what_cannot_be_right_over_a_range_is_a_named_blocker(tmp_path, body, op, reason):
    text, ranges = rows(body)
    (blocker,) = compiled(tmp_path, text, **ranges).blockers()
    assert blocker.op == op and reason in blocker.reason


def test_a_condition_outlasts_the_layers_that_it_lets_be_folded(tmp_path):
    """Only where T is 3 or 4 do the rows fit together, and there their length is the constant 2."""
    body = "n = Add(one, i_1)  h = Div(n, i_2)  k = Concat<axis=0>(i_1, h)  o = Expand(s_1, k)"
    text, _ = rows(f"{LENGTH}  {body}  p = Concat<axis=0>(o, w_1x2)  q = ReduceSum(p)  y = Mul(x, q)")
    sizes = compiled(tmp_path, text, T="1:9").program.sizes
    assert [length for length in range(1, 10) if sizes.of([(1, length, 8)])] == [3, 4]
