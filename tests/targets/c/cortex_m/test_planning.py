"""What is worked out before any code runs: the rescaling, the arena, the notes and the limits."""

from dataclasses import replace

import numpy as np
import pytest

from tests.compiler.networks import Net, prepared
from tests.targets.c.cortex_m.helpers import QuantizedNet
from workbench.base.errors import InputError
from workbench.compiler.ir.epilogue import Epilogue
from workbench.compiler.ir.expressions import UINT8, Buffer
from workbench.compiler.ir.operations import MatMul
from workbench.compiler.ir.quantization import Quantization
from workbench.compiler.ir.tensor import constant_tensor, view_of
from workbench.compiler.passes.plan_memory import plan_arena
from workbench.targets.c.cortex_m import report
from workbench.targets.c.cortex_m.arena import plan_small_arena
from workbench.targets.c.cortex_m.cores import CORES
from workbench.targets.c.cortex_m.int8_ports import make_ports_int8
from workbench.targets.c.cortex_m.program import compile_for_core
from workbench.targets.c.cortex_m.rescaling import rescaling_of, shifts_of
from workbench.targets.c.cortex_m.sources import write_sources
from workbench.targets.c.spec import TARGET, COptions
from workbench.targets.legalization import legalize_quantization
from workbench.targets.usage import Limits, Usage, limit_text, parse_limit

M4, FLOAT_PORTS = CORES["cortex-m4"], {"inputs": {}, "outputs": {}}


def dense_layer(weight_scales, output_scale):
    weights = constant_tensor("w", np.full((len(weight_scales), 64), 127, np.int8))
    x, y = (view_of(Buffer("t", UINT8, size), (1, size)) for size in (64, len(weight_scales)))
    epilogue = Epilogue(quantization=Quantization(output_scale, 3))
    return MatMul(
        (), (y,), x, weights, epilogue=epilogue, quantization=Quantization(0.5, 0), weight_scales=weight_scales
    )


def compiled(net):
    model = prepared(net.done(), 1)
    legalize_quantization(model, TARGET)
    ports = make_ports_int8(model)
    return compile_for_core(model, M4), ports


def test_fixed_point_steps_where_float32_does_more_often_than_exact_arithmetic():
    scales = np.random.default_rng(0).uniform(1e-3, 4e-3, 40).astype(np.float32)
    found, sums = rescaling_of(dense_layer(scales, 0.5)), np.arange(60_000)[:, None]
    actual = (((sums << found.gain) * found.multipliers >> 32) + found.offset >> found.shift).clip(0, 255)
    in_float32, exact = ((np.rint(sums.astype(each) * scales.astype(each)) + 3).clip(0, 255) for each in ("f4", "f8"))
    assert np.abs(actual - in_float32).max() <= 1
    assert 4 * (actual != in_float32).sum() < (exact != in_float32).sum()


def test_a_scale_or_a_bias_beyond_32_bits_is_refused():
    usual = dense_layer(np.float32([1e-3, 3]), 0.5)
    assert shifts_of(usual)
    assert shifts_of(dense_layer(np.float32([1e-3, 1e6]), 0.5)) is None
    assert shifts_of(replace(usual, epilogue=replace(usual.epilogue, bias=np.array([1e7, 0])))) is None


def test_a_chain_of_layers_needs_little_more_than_its_largest_tensor():
    net = QuantizedNet()
    x = net.given(16, 32, 32)
    for shape, groups in [((16, 1, 3, 3), 16), ((16, 16, 1, 1), 1)] * 2:
        x = net.rounded(net.weighted("Conv", x, shape, group=groups, pads=[shape[-1] // 2] * 4), 0.0213)
    net.gives(net.GlobalAveragePool(x))
    program, _ = compiled(net)
    assert plan_small_arena(program, 16).size_bytes < 1.2 * 2**14 < 2**15 <= plan_arena(program, 16, False).size_bytes


def test_the_layers_that_stay_in_floats_are_named():
    net = QuantizedNet()
    y = net.rounded(net.weighted("Gemm", net.given(8), (8, 8), transB=1), 0.0213)
    y = net.rounded(net.LayerNormalization(y, net.normal(8), name="norm"), 0.0213)
    net.gives(net.weighted("Gemm", y, (3, 8), transB=1))
    (note,) = report.notes_on(*compiled(net))
    assert note.startswith("It is not integer-only. These layers compute in floats: ")
    assert "norm" in note
    assert "gemm" not in note


def test_tensors_that_no_board_holds_are_refused(tmp_path):
    net = Net()
    program = compile_for_core(prepared(net.finish(net.Relu(net.input("x", [2**20]))), 1), M4)
    with pytest.raises(InputError, match=r"tensors take 8\.39 MB.*up to 3\.67 MB"):
        write_sources(program, tmp_path, COptions(instructions=M4.name), M4, FLOAT_PORTS)


@pytest.mark.parametrize(
    ("options", "fix"),
    [
        ({"int8_io": True}, "set instructions to cortex-m4"),
        ({"instructions": "cortex-m4", "threads": 2}, "leave out threads"),
        ({"instructions": "cortex-m55", "weights": "file"}, "leave out threads and weights"),
    ],
)
def test_options_that_do_not_go_together_say_what_to_change(options, fix):
    with pytest.raises(InputError, match=fix):
        TARGET.checked_options(options)


def test_limits_are_read_as_data_sheets_write_them():
    sizes = {"256K": 262144, "256 KB": 262144, "256kB": 256000, "1.5 MiB": 1572864, 640: 640, "none": None, "": None}
    assert {text: parse_limit("flash", text) for text in sizes} == sizes
    assert all(parse_limit("ram", limit_text("ram", size)) == size for size in sizes.values())
    assert parse_limit("instructions", "2.5M") == 2_500_000
    for wrong in ("0", "-1", "12 apples", "1M", "nan", True, "9" * 20):
        with pytest.raises(InputError, match="cannot be a limit of flash"):
            parse_limit("flash", wrong)


def test_the_stack_counts_against_the_limit_of_ram():
    sizes = {"flash_bytes": 10, "ram_bytes": 900, "stack_bytes": 101, "weight_bytes": 1, "arena_bytes": 1}
    usage = Usage(core="Cortex-M4", instructions=5, compiler="", **sizes)
    assert [Limits(**each).fits(usage) for each in ({}, {"ram": 1001}, {"ram": 1000})] == [None, True, False]
    assert Limits(ram=1000, flash=10).excess_of(usage) == "its RAM with the stack is 1 B over the limit of 1.00 kB"
