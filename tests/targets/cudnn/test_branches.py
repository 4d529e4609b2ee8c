"""Steps that run side by side give what they give in turn, in whatever order the edges allow."""

from dataclasses import replace

import numpy as np
import pytest

from tests.compiler.networks import Net, assert_close, example_of
from tests.targets.cudnn.helpers import check_against_onnx_runtime
from tests.targets.cudnn.meaning import meaning_of
from tests.targets.cudnn.networks import NETWORKS, written
from workbench.compiler import interpreter
from workbench.targets.cudnn.branches import edges_of
from workbench.targets.cudnn.kernel_table import compile_for_cudnn
from workbench.targets.cudnn.launches import Launch, plan_launches
from workbench.targets.cudnn.layout import shared_arena


def detector():
    """Two heads leave a trunk, in which the ends of two branches are joined with no copy."""
    net = Net()

    def tower(x, depth):
        for _ in range(depth):
            x = net.Relu(net.same(x, 16, 16))
        return x

    fine = tower(net.input("x", [16, 12, 12]), 2)
    middle = net.conv(net.Concat(tower(fine, 4), tower(fine, 3), axis=1), 32, 16, (1, 1))
    return net.finish(tower(middle, 5), tower(fine, 3), tower(middle, 3))


def planned(model):
    program = compile_for_cudnn(written(model, "fp16", 2)).program
    steps = plan_launches(program, has_clusters=False)
    arena = shared_arena([program], [steps])
    return program, steps, arena, edges_of(program, steps, arena.offsets)


def test_any_order_that_keeps_the_edges_is_right(monkeypatch):
    (inputs, expected), (program, steps, arena, edges) = example_of(detector(), 2), planned(detector())
    monkeypatch.setattr(interpreter, "plan_arena", lambda *_, **__: arena)
    widest = 0
    for choose in (max, np.random.default_rng(0).choice, np.random.default_rng(1).choice):
        order = []
        while left := [at for at in range(len(steps)) if at not in order]:
            ready = [at for at in left if all(first in order for first, second in edges if second == at)]
            widest = max(widest, len(ready))
            order.append(choose(ready))
        parts = (steps[at].operations if isinstance(steps[at], Launch) else [steps[at]] for at in order)
        shuffled = replace(program, operations=[operation for part in parts for operation in part])
        assert_close(interpreter.interpret(shuffled, inputs, meaning_of), expected, 5e-3)
    assert widest >= 3


def test_a_shortcut_is_no_branch():
    assert planned(NETWORKS["residual_blocks"]())[3] == []


@pytest.mark.gpu
@pytest.mark.parametrize(("precision", "capability"), [("fp16", "auto"), ("fp16", "7.5"), ("fp32", "auto")])
def test_branches_on_a_gpu(precision, capability, tmp_path):
    check_against_onnx_runtime(detector(), tmp_path, precision, 6, compute_capability=capability)
    assert "kEdges" in (tmp_path / "network.cu").read_text()
