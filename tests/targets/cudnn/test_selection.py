"""TopK, suppression and NonZero. With no GPU, their CUDA source runs on the stand-in in one_block/."""

import ctypes
import subprocess
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from tests.compiler.dynamic_graphs import CASES, Case, corners
from tests.compiler.networks import assert_close, compiled, prepared
from tests.targets.cudnn.helpers import Built, needs_nvcc
from workbench.compiler import interpreter
from workbench.compiler.ir.operations import TensorOperation
from workbench.compiler.ir.tensor import view_of
from workbench.compiler.render.cuda import CUDA
from workbench.network.passes.simplify import fold_at_batch, simplify
from workbench.network.reference.evaluator import Reference
from workbench.network.tensors import parse_shape
from workbench.repair.apply import apply_edit
from workbench.repair.edits import AddSuppression, SetShape
from workbench.targets.cudnn.families import RUNTIME
from workbench.targets.cudnn.kernel_table import compile_for_cudnn
from workbench.targets.cudnn.selection import BlockKernel
from workbench_resources.bundle.boxes import Layout


def top_k(kind, shape, k, draw, largest=1):
    text = f"""g ({kind}{[*shape]} x) => ({kind}{[*shape[:-1], k]} y, int64{[*shape[:-1], k]} at) {{
        y, at = TopK<largest={largest}>(x, k) }}"""
    return Case(text, {"k": [k]}, {"x": lambda random: draw(random, shape)})


def spread(random, shape):
    return random.normal(size=shape)


def tied(random, shape):
    return random.choice([-np.inf, -1.5, -0.0, 0.0, 2.0, np.inf], shape, p=[0.02, 0.02, 0.46, 0.46, 0.02, 0.02])


def suppression(boxes, room, operands):
    """The rows that it finds, followed by rows of -1."""
    text = f"""g (float[2,{boxes},4] boxes, float[2,2,{boxes}] x) => (int64[{room},3] y, int64 n) {{
        kept = NonMaxSuppression{operands}  n = Size(kept)  shape = Shape(kept)  rows = Gather(shape, zero)
        at = Range(zero, rows, one)  slots = Unsqueeze(at, a1)  y = ScatterND(none, slots, kept) }}"""
    return Case(text, {"none": np.full((room, 3), -1), "low": 0.05}, {"boxes": corners(2, boxes)})


@dataclass(frozen=True)
class Detector(Case):
    most: int = 0

    def model(self):
        layout = asdict(Layout("ssd", "boxes", "scores", box_format="corners"))
        return apply_edit(
            super().model(), AddSuppression(layout=layout, min_score=0.5, overlap=0.1, max_boxes=self.most)
        )


def detector(boxes, most):
    text = f"""g (float[2,{boxes},4] a, float[2,{boxes},3] b)
        => (float[2,{boxes},4] boxes, float[2,{boxes},3] scores) {{ boxes = Neg(a)  scores = Relu(b) }}"""
    return Detector(text, given={"a": corners(2, boxes)}, most=most)


SELECTIONS = {
    "top 300": top_k("float", (2, 8400), 300, spread),
    "ties": top_k("float", (3, 700), 90, tied, largest=0),
    "one": top_k("float16", (2, 300), 1, spread),
    "a whole row in scratch": top_k("double", (2, 2100), 2100, tied),
    "doubles": top_k("double", (600,), 33, spread, largest=0),
    "integers": top_k("int64", (2, 400), 50, lambda random, shape: random.integers(-9, 9, shape) << 59),
    "three of each class": suppression(40, 12, "(boxes, x, a3, half, nought)"),
    "more boxes than threads": suppression(1100, 400, "<center_point_box=1>(boxes, x, huge, low)"),
    "detector": detector(1200, 100),
    "few boxes": detector(9, 9),
    "filled list": CASES["filled_list"],
    "non-zero": Case(
        """g (float[3,1700] x) => (float[3,1700] y, int64 n) { keep = Greater(x, half)  where = NonZero(keep)
        at = Transpose(where)  found = GatherND(x, at)  new = Neg(found)  y = ScatterND(x, at, new)  n = Size(at) }"""
    ),
}


@dataclass(frozen=True, eq=False)
class OnTheCpu(TensorOperation):
    call: BlockKernel
    folder: Path

    @property
    def operands(self):
        return {f"x{number}": view_of(x, (x.count,)) for number, x in enumerate(self.call.reads)}

    def run(self, **operands):
        given = [np.array(array, x.dtype) for x, array in zip(self.call.reads, operands.values(), strict=True)]
        results = [np.full(x.count, -7, x.dtype) for x in self.call.results]
        pointers = (ctypes.c_void_p * 16)(*(array.ctypes.data for array in given + results))
        assert library_of(self.call, self.folder).run(pointers)
        return results


@cache
def library_of(call, folder):
    buffers, file = (*call.reads, *call.results), folder / f"{id(call)}.so"
    statement = call.statement({x: f"({CUDA.type_name(x.dtype)}*)at[{n}]" for n, x in enumerate(buffers)})
    source = f"""#include "kernels/selection.cuh"
        extern "C" int run(void** at) {{
            return launch({call.blocks}, {call.block_threads}, [=](unsigned thread) {{ {statement} }}); }}"""
    includes = f"-I{Path(__file__).with_name('one_block')}", f"-I{RUNTIME}"
    command = ["c++", "-std=c++17", "-shared", "-fPIC", "-fno-gnu-unique", *includes, "-xc++", "-", "-o", file]
    subprocess.run(command, input=source, text=True, check=True)
    return ctypes.CDLL(str(file))


@pytest.mark.sweep(1)
@pytest.mark.parametrize("name", SELECTIONS)
def test_the_source_of_the_kernels_gives_what_onnx_runtime_does(name, tmp_path, monkeypatch):
    def meaning(call):
        return OnTheCpu((), tuple(view_of(x, (x.count,)) for x in call.results), call, tmp_path)

    monkeypatch.setitem(interpreter._DEFINITIONS, OnTheCpu, OnTheCpu.run)
    compilation = compile_for_cudnn(SELECTIONS[name].prepared())
    assert compilation.blockers() == []
    assert any(isinstance(each, BlockKernel) for each in compilation.program.operations)
    for inputs, expected in SELECTIONS[name].examples():
        assert_close(interpreter.interpret(compilation.program, inputs, meaning), expected, 0)


def with_a_range():
    """A detector that takes any number of boxes from 10 to 60, and some of its inputs and outputs."""
    text = "g (float[1,7,N] a) => (float[1,7,N] table) { table = Abs(a) }"
    edit = AddSuppression(layout=asdict(Layout("yolo", "table", end=7)), min_score=0.5, overlap=0.3, max_boxes=8)
    model = apply_edit(Case(text).model(), SetShape(input="a", shape=(1, 7, 40)))
    model = apply_edit(apply_edit(model, edit), SetShape(input="a", shape=parse_shape("1,7,10:60")))
    inputs = [{"a": np.random.default_rng(boxes).random((1, 7, boxes), np.float32)} for boxes in (60, 10, 33)]
    return model, [(each, Reference(model).run(each)) for each in inputs]


def test_the_number_of_boxes_can_have_a_range():
    model, examples = with_a_range()
    compilation = compiled(fold_at_batch(simplify(model), 1))
    assert compilation.blockers() == []
    for inputs, expected in examples:
        assert_close(interpreter.interpret(compilation.program, inputs), expected, 1e-6)


@pytest.mark.gpu
def test_the_number_of_boxes_can_have_a_range_on_the_gpu(tmp_path):
    model, examples = with_a_range()
    with Built(model, tmp_path).open() as runner:
        for inputs, expected in examples:
            assert_close(runner.run(inputs), expected, 1e-6)


def test_a_target_with_no_kernel_suppresses_in_steps():
    case = detector(30, 12)
    program = compiled(case.prepared()).program
    for inputs, expected in case.examples():
        assert_close(interpreter.interpret(program, inputs), expected, 0)


def test_added_suppression_is_one_kernel_in_fp16_too():
    program = compile_for_cudnn(prepared(detector(30, 12).model(), 1, half=True)).program
    assert [each.function for each in program.operations if isinstance(each, BlockKernel)] == ["suppress"]


def test_an_output_whose_size_depends_on_the_data_is_a_blocker():
    (finding,) = compile_for_cudnn(CASES["suppression"].prepared()).blockers()
    assert (finding.layer, finding.op) == ("y", "Output") and "workbench suppress" in finding.reason


@pytest.mark.pool("cuda kernels")
@needs_nvcc
@pytest.mark.sweep(1)
@pytest.mark.parametrize("name", ["detector", "a whole row in scratch", "three of each class"])
def test_nvcc_compiles_them_with_no_warning(name, tmp_path):
    assert not [line for line in Built(SELECTIONS[name].model(), tmp_path).log.lines if "warning" in line]


@pytest.mark.gpu
@pytest.mark.parametrize("name", SELECTIONS)
def test_the_kernels_give_what_onnx_runtime_does(name, tmp_path):
    built = Built(SELECTIONS[name].model(), tmp_path)
    assert not [line for line in built.log.lines if "warning" in line]
    with built.open() as runner:
        for inputs, expected in SELECTIONS[name].examples():
            assert_close(runner.run(inputs), expected, 0)
