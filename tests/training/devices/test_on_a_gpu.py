"""What only a GPU can show: its precisions, CUDA graphs, its memory, and NCCL."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest

pytest.importorskip("torch")

import torch
from torch import nn

from tests.benchmarks.networks_training import Bottleneck, exported
from tests.training.devices import ranks
from tests.training.runs import classifier, colours, drawn_shapes, segnet, trained_here, weights_of
from tests.training.test_loop import Listener
from workbench import Cancelled, WorkbenchError
from workbench.jobs.reporter import Reporter
from workbench.training import loop
from workbench.training.devices import compiling, group
from workbench.training.devices.accelerator import Accelerator, accelerator_for
from workbench.training.devices.batch_norm import SynchronizedBatchNorm
from workbench.training.devices.cuda_graphs import GraphedStep
from workbench.training.devices.memory import fit_batch_size
from workbench.training.devices.placement import Placement
from workbench.training.devices.precisions import POLICIES
from workbench.training.devices.timing import time_precisions
from workbench.training.module import fused_batch_norm
from workbench.training.module.network import TrainableNetwork

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs an NVIDIA GPU, and PyTorch with CUDA")
GPU, CAPTURED = "cuda:0", "Captured a step as a CUDA graph."


class Log(Reporter):
    def __init__(self):
        self.lines = []

    def log(self, line):
        self.lines.append(line)


@pytest.fixture(scope="module")
def start(tmp_path_factory):
    folder = tmp_path_factory.mktemp("start")
    return classifier(folder / "net.onnx"), colours(folder / "colours")


@pytest.mark.parametrize(("precision", "layers"), [*((each, "all") for each in POLICIES), ("fp16", "head")])
def test_each_precision_learns_in_a_cuda_graph(start, tmp_path, precision, layers):
    run, model = trained_here(
        *start, tmp_path, device=GPU, precision=precision, layers=layers, epochs=30, reporter=(log := Log())
    )
    assert run.top1 == 100
    assert CAPTURED in log.lines
    assert weights_of(model)["last_weight"].dtype == (np.float64 if precision == "fp64" else np.float32)


def test_masks_are_learned_in_a_cuda_graph(tmp_path):
    network, data = segnet(tmp_path / "net.onnx", 32), drawn_shapes(tmp_path / "shapes", 200, 32)
    run, _ = trained_here(network, data, tmp_path, device=GPU, precision="fp16", epochs=60, reporter=(log := Log()))
    assert run.score > 0.8
    assert CAPTURED in log.lines


def test_a_graph_and_a_resumed_run_end_with_the_weights_of_eager_steps_and_a_cpu_can_resume(
    start, tmp_path, monkeypatch
):
    settings = {"precision": "fp64", "epochs": 6, "batch_size": 8, "resume": True}
    with monkeypatch.context() as patch:
        patch.setattr(loop.Loop, "_suits_a_graph", lambda _: False)
        expected = weights_of(trained_here(*start, tmp_path / "eager", device=GPU, **settings)[1])
    monkeypatch.setattr(loop, "_BETWEEN_REPORTS_S", 0)
    for device in (GPU, "cpu"):
        with pytest.raises(Cancelled):
            trained_here(*start, tmp_path / device[:3], device=GPU, reporter=Listener(3), **settings)
        run, model = trained_here(*start, tmp_path / device[:3], device=device, **settings)
        assert run.epochs == 6
        for name, values in weights_of(model).items():
            # A graph takes its learning rate in fp32. A CPU's dropout drops other values.
            np.testing.assert_allclose(values, expected[name], atol=1e-6 if device == GPU else 0.05)


@pytest.mark.parametrize("fault", ["reads values", "fails in the capture", "reads values only in the capture"])
def test_a_step_that_cannot_be_captured_stays_eager(fault):
    def trained(is_graphed):
        torch.manual_seed(0)
        accelerator, log = Accelerator(torch.device(GPU), POLICIES["fp16"]), Log()
        module = accelerator.place(nn.Sequential(nn.Linear(8, 8), nn.Dropout(), nn.Linear(8, 1)))
        forward, optimizer = accelerator.forward(module), accelerator.adamw(module.parameters())

        def step(batch, rate):
            accelerator.step(loss := forward(batch).square().mean(), optimizer, 1.0)
            is_capturing = torch.cuda.is_current_stream_capturing()
            if is_capturing and fault == "fails in the capture":
                raise torch.OutOfMemoryError("CUDA out of memory.")
            if is_capturing or fault == "reads values":
                loss.item()
            return loss.detach()

        run = GraphedStep(step, accelerator, optimizer, log) if is_graphed else step
        for number in range(12):
            torch.manual_seed(number)
            run(torch.ones(4, 8, device=GPU), 1e-3)
        torch.cuda.empty_cache()
        return module[0].weight, log.lines

    weight, (line,) = trained(is_graphed=True)
    assert line.startswith("Training goes on without a CUDA graph")
    torch.testing.assert_close(weight, trained(is_graphed=False)[0])


def test_a_long_run_compiles_a_strided_stem_and_gets_pytorchs_gradients(monkeypatch):
    monkeypatch.setattr(compiling, "WORTHWHILE_S", 0)
    own = nn.Sequential(nn.Conv2d(3, 16, 11, 4, 2), nn.Tanh(), nn.Flatten(), nn.Linear(16 * 15 * 15, 4))
    accelerator = Accelerator(torch.device(GPU), POLICIES["fp16"], reporter=(log := Log()))
    network = accelerator.place(TrainableNetwork(exported(own, 64))).train()
    forward, images = accelerator.forward(network, 100), torch.randn(8, 3, 64, 64, device=GPU)
    expected = torch.autograd.grad(own.to(GPU)(images).square().sum(), list(own.parameters()))
    for _ in range(compiling.DECIDING_STEP + 1):
        given = torch.autograd.grad(forward(images)[0].square().sum(), list(network.parameters()))
        for one, other in zip(given, expected, strict=True):
            assert (one - other).norm() < 0.01 * other.norm()
    assert log.lines[0].startswith("Compiled the network.")


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("shape", [(1, 32, 2, 3), (5, 144, 17, 9), (40, 64, 112, 112)])
def test_the_fused_batch_norm_gives_pytorchs_results(dtype, shape):
    assert fused_batch_norm.kernels_work(torch.device(GPU), dtype)
    for form in ((False, False), (False, True), (True, True)):
        error = fused_batch_norm.kernel_error(torch.device(GPU), dtype, *form, shape)
        assert error < max(torch.finfo(dtype).eps, 1e-3)


def test_a_residual_network_trains_through_the_fused_kernels_with_pytorchs_gradients(monkeypatch):
    from workbench.training.module import batch_norm_kernels

    forms, real = [], batch_norm_kernels.normalized
    own = nn.Sequential(nn.Conv2d(3, 32, 3), Bottleneck(32, 32, 2), Bottleneck(128, 32, 1))
    accelerator = Accelerator(torch.device(GPU), POLICIES["fp32"])
    network = accelerator.place(TrainableNetwork(exported(own, 34))).to(memory_format=torch.channels_last).train()
    images = torch.randn(8, 3, 34, 34, device=GPU).to(memory_format=torch.channels_last)
    assert fused_batch_norm.kernels_work(images.device, images.dtype)
    monkeypatch.setattr(fused_batch_norm, "FEWEST_VALUES", 0)
    monkeypatch.setattr(batch_norm_kernels, "normalized", lambda *given: forms.append(given[6]) or real(*given))
    network(images)  # The first call makes the plan.
    right, (result,) = own.to(GPU)(images), network(images)
    direction = torch.randn_like(right)
    expected = torch.autograd.grad(right, list(own.parameters()), direction)
    given = torch.autograd.grad(result, [network.weights[name] for name, _ in own.named_parameters()], direction)
    assert sorted(forms) == [False] + [True] * 6
    torch.testing.assert_close(result, right, rtol=1e-4, atol=1e-4)
    given, expected = (torch.cat([each.flatten() for each in gradients]) for gradients in (given, expected))
    assert (given - expected).norm() < 5e-3 * expected.norm()  # A Relu's input may round to the other side of zero.


def test_tensor_cores_are_found_in_the_precisions_that_have_them():
    module = nn.Sequential(nn.Conv2d(64, 64, 3), nn.ReLU(), nn.Conv2d(64, 64, 3))
    rows = time_precisions(module, [torch.randn(2, 64, 56, 56)], GPU, 32, True, Reporter()).rows
    capability = torch.cuda.get_device_capability()
    for row in (row for row in rows if not row.problem and row.precision != "fp64"):
        assert row.tensor_cores == POLICIES[row.precision].has_tensor_cores(capability), row.precision


def test_the_batch_shrinks_to_the_gpus_memory_and_running_out_is_an_error_with_the_fix():
    accelerator = Accelerator(torch.device(GPU), POLICIES["fp16"])
    module = accelerator.place(nn.Sequential(nn.Conv2d(3, 64, 3), nn.ReLU(), nn.Conv2d(64, 64, 3), nn.ReLU()))
    plan = fit_batch_size(accelerator, module, [torch.ones(1, 3, 512, 512)], 2**16)
    assert plan.batch_size < 2**16
    assert plan.available / 4 < plan.total < plan.available <= torch.cuda.mem_get_info()[1]
    with (
        pytest.raises(WorkbenchError, match="ran out of memory on cuda:0"),
        accelerator_for(Placement((GPU,)), "fp32", Reporter()),
    ):
        torch.empty(2**40, device=GPU)


def test_nccl_carries_each_collective_in_a_group_of_one(tmp_path):
    with accelerator_for(Placement((GPU,), store_file=str(tmp_path / "store")), "fp32", Reporter()) as accelerator:
        own, values = accelerator.group, torch.randn(4, 3, 5, 5, device=GPU)
        assert torch.distributed.get_backend() == "nccl"
        for collective in (own.sum, own.concatenate, own.from_leader):
            assert torch.equal(collective(values), values)
        assert (own.least(7), own.any(True)) == (7, True)
        with SynchronizedBatchNorm(own):
            normalized = nn.functional.batch_norm(values, None, None, training=True)
        torch.testing.assert_close(normalized, nn.functional.batch_norm(values, None, None, training=True))


def _train_through_gloo(rank, folder):
    group._backend_for = lambda device: "gloo"  # NCCL refuses two processes on one GPU.
    return ranks.train(Reporter(), Placement((GPU, GPU), rank, str(folder / "store")), folder)[0]


def test_two_processes_on_the_gpu_give_one_processs_weights(tmp_path):
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        for weights in pool.map(_train_through_gloo, range(2), [tmp_path] * 2):
            for name, expected in ranks.plain_weights().items():
                np.testing.assert_allclose(weights[name], expected, atol=1e-12)
