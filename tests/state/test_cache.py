"""A key-value cache gives what the whole text at once does, on every target that takes one."""

import numpy as np
import pytest

from tests.state.networks import DECODER, decoder, logits_of, tied
from tests.state.test_engines import engine_on
from tests.targets.ort_cuda.test_backend import gpu  # noqa: F401
from tests.targets.tensorrt.conftest import board, rtx  # noqa: F401
from workbench import InputError
from workbench.compiler.ir.program import Loop
from workbench.compiler.pipeline import compile_network
from workbench.network.passes.simplify import fold_at_batch, simplify
from workbench.network.shapes.extents import Extent
from workbench.targets.c.instructions import Cpu, instructions_named
from workbench.targets.c.kernels.table import kernel_table

TARGETS = [
    "ort-cpu",
    "c",
    "ort-cuda on a stand-in",
    "tensorrt on a stand-in",
    *(pytest.param(name, marks=pytest.mark.gpu) for name in ("cudnn", "ort-cuda", "tensorrt-rtx")),
]
TEXT = np.random.default_rng(0).integers(0, 11, (2, 10))


def in_pieces(runner, text, *cuts):
    return np.concatenate([runner.run({"input_ids": piece})["logits"] for piece in np.split(text, cuts, 1)], 1)


@pytest.mark.parametrize("target", TARGETS)
def test_a_prompt_and_single_tokens_fill_the_cache_up_to_its_limit(request, tmp_path, target):
    expected = logits_of(path := decoder(tmp_path), TEXT)
    with engine_on(request, target, tied(path, limit=10), tmp_path, batch=2).open() as runner:
        np.testing.assert_allclose(in_pieces(runner, TEXT[:, :8], 1, 6, 7), expected[:, :8], atol=1e-4)
        with pytest.raises(InputError, match="holds 8 of at most 10 positions"):
            runner.run({"input_ids": TEXT[:, :3]})
        if "tensorrt-rtx" not in target and target != "ort-cuda":  # Their lookups on a GPU check no index.
            with pytest.raises(Exception, match="(?i)index|indices"):
                runner.run({"input_ids": np.array([[1], [99]])})
        np.testing.assert_allclose(in_pieces(runner, TEXT[:, 8:]), expected[:, 8:], atol=1e-4)
        with pytest.raises(InputError, match="only be reset together"):
            runner.reset(1)
        one = {"input_ids": TEXT[:, :1]}
        assert len(runner.time(one, 25)) == 25 and runner.profile(one, 12)
        runner.reset()
        np.testing.assert_allclose(in_pieces(runner, TEXT[::-1], 4), expected[::-1], atol=1e-4)


@pytest.mark.sweep(2)
@pytest.mark.parametrize(
    "change",
    [
        ("[B,S]", "[B,1]"),
        ("present_value = Concat<axis=-2>(past_value, v)", "u = Concat<axis=2>(past_value, v) present_value = Abs(u)"),
    ],
    ids=["steps of one token", "more than an append"],
)
def test_other_forms_of_cache_on_c(request, tmp_path, change):
    text = DECODER.replace(*change)
    model = tied(decoder(tmp_path, text), limit=10)
    found = []
    for target in ("ort-cpu", "c"):
        with engine_on(request, target, model, tmp_path / target, batch=2).open() as runner:
            found.append(in_pieces(runner, TEXT, *range(1, 10)))
    np.testing.assert_allclose(*found, atol=1e-4)


def test_no_loop_copies_the_past_even_for_grouped_heads(tmp_path):
    model = fold_at_batch(simplify(tied(decoder(tmp_path), limit=10)), 2)
    program = compile_network(model, kernel_table(Cpu(instructions_named("portable")))).program
    kept = program.state
    readers = [each for each in program.operations if set(each.reads) & set(kept.held)]
    assert [each.title for each in readers] == ["Attention"]
    writers = [each for each in program.operations if each.writes in kept.renewed]
    assert len(writers) == 2 and all(isinstance(each, Loop) for each in writers)
    assert all(isinstance(x.count, Extent) and kept.growth.length not in x.count.sizes for x in kept.renewed)
