"""How loops map to vectors and to threads, beginning with the examples in the schedules' docstrings."""

from math import prod

import numpy as np
import pytest

from workbench.compiler.interpreter import interpret
from workbench.compiler.ir.builder import Builder
from workbench.compiler.ir.expressions import FLOAT32, INT64, Buffer, Load, Number
from workbench.compiler.ir.index import Index
from workbench.compiler.ir.program import Port, Program
from workbench.compiler.ir.tensor import view_of
from workbench.compiler.schedule.cpu import map_vectors
from workbench.compiler.schedule.gpu import map_rows, map_threads
from workbench.compiler.schedule.partition import partition_loop
from workbench.compiler.schedule.split_reductions import split_reductions


def tensor(*shape, dtype=FLOAT32):
    return view_of(Buffer("x", dtype, prod(shape)), shape)


def copy_of(x):
    builder = Builder(Program())
    builder.write(x)
    return builder.program.operations[0].coalesced()


def sum_of(x, axis):
    builder = Builder(Program())
    builder.reduced("add", x.moved(axis, -1), 1, x.dtype)
    return builder.program.operations[0].coalesced()


def test_partitions_test_no_bounds():
    x = tensor(4)
    partitions = partition_loop(copy_of(x.padded([1], (6,))))
    assert [(each.shape, each.destination.offset, each.element) for each in partitions] == [
        ((1,), 0, Number(0.0)),
        ((4,), 1, Load(x.buffer, Index((1,)))),
        ((1,), 5, Number(0.0)),
    ]


@pytest.mark.parametrize(
    ("loop", "mode", "accumulators", "block"),
    [
        (sum_of(tensor(64, 256), 1), "terms", 4, None),
        (sum_of(tensor(64, 256), 0), "outputs", 4, None),
        (sum_of(tensor(64, 256, dtype=INT64), 1), "scalar", 1, None),
        (sum_of(tensor(64, 20), 1), "terms", 1, None),
        (sum_of(tensor(1000, 24), 0), "outputs", 3, 512),
        (copy_of(tensor(64, 256).moved(0, 1)), "scalar", 1, None),
    ],
)
def test_lanes_run_along_the_contiguous_axis(loop, mode, accumulators, block):
    (mapping,) = map_vectors(loop, lanes=8, threads=1).mappings
    assert (mapping.mode, mapping.accumulators, mapping.block) == (mode, accumulators, block)


def test_cpu_threads_share_only_a_large_loop_along_an_axis_that_is_long_enough():
    small, large = (map_vectors(copy_of(tensor(rows, 3, 64).moved(1, 0)), 8, 4) for rows in (16, 4096))
    assert (small.parts, small.mappings[0].parallel_axis) == (1, None)
    assert (large.parts, large.mappings[0].parallel_axis) == (4, 1)


@pytest.mark.parametrize(
    ("loop", "vectorizes_terms", "subgroup", "threads"),
    [
        (copy_of(tensor(4096, 256)), False, 1, 4096 * 64),
        (sum_of(tensor(4096, 256), 0), False, 32, 64 * 32),
        (sum_of(tensor(4096, 256), 1), True, 32, 4096 * 32),
    ],
)
def test_a_gpus_threads_move_whole_vectors(loop, vectorizes_terms, subgroup, threads):
    mapping = map_threads(loop)
    assert (mapping.width, mapping.vectorizes_terms) == (4, vectorizes_terms)
    assert (mapping.subgroup, mapping.threads) == (subgroup, threads)


def test_no_subgroup_is_larger_than_the_devices():
    assert map_threads(sum_of(tensor(4096, 256), 1), subgroup_size=8).subgroup == 8
    assert map_rows(10, 768, 2, subgroup_size=16).subgroup == 16


def test_the_threads_of_a_transposition_write_each_output_once():
    mapping = map_threads(copy_of(tensor(512, 384).moved(0, 1)))
    sizes, strides = zip(*mapping.transposed_layout, strict=True)
    firsts = np.dot(strides, np.unravel_index(np.arange(mapping.threads), sizes))
    np.testing.assert_array_equal(np.sort(firsts), np.arange(0, 512 * 384, mapping.width))


def test_a_long_sum_is_split_and_keeps_its_value():
    x = tensor(65536)
    loop, numbers = sum_of(x, 0), np.float32(np.arange(65536) % 7)
    program = Program([Port("x", x.shape, x.buffer)], [Port("y", (), loop.writes)], [loop])
    split_reductions(program)
    assert [(each.shape, each.reduction.extents) for each in program.operations] == [((128,), (512,)), ((1,), (128,))]
    assert interpret(program, {"x": numbers})["y"] == numbers.sum()
