"""The checks before the first step: that the module computes the network, and that its weights get gradients."""

from typing import NamedTuple

import numpy as np
import onnx_ir as ir
import torch

from workbench.base.errors import InputError, WorkbenchError
from workbench.network.reference.equivalence import is_cheap
from workbench.network.reference.evaluator import CannotEvaluate, Reference
from workbench.network.tensors import Array, Arrays
from workbench.training.module.failures import explained
from workbench.training.module.network import TrainableNetwork

_SAMPLES = 4
# The error that is allowed, as a share of an output's root mean square.
_FLOAT_ERROR, _HALF_ERROR, _QUANTIZED_ERROR = 1e-3, 1e-2, 5e-2
_MOST_NAMED = 5


class Untrainable(NamedTuple):
    layer: str
    reason: str

    def __str__(self) -> str:
        return f"The layer '{self.layer}' does not train: {self.reason}."


def check_network(network: TrainableNetwork, samples: Arrays | None = None) -> tuple[Untrainable, ...]:
    """Run both checks on a few of `samples`, or on synthetic ones. Gives the layers that cannot train.

    Their weights are frozen, so call this before an optimizer takes the parameters. It changes nothing else.
    """
    count = _SAMPLES if is_cheap(network.model, _SAMPLES) else 1  # There may be memory for no more.
    samples = network.synthetic_samples(count) if samples is None else samples
    samples = {name: samples[name][:count] for name in network.input_names}
    was_training, device = network.training, network.store.anchor.device
    # TF32 would round more than the comparison allows.
    allowed = torch.backends.cuda.matmul.allow_tf32, torch.backends.cudnn.allow_tf32
    try:
        torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
        with (
            torch.random.fork_rng([device] if device.type == "cuda" else []),
            torch.autocast(device.type, enabled=False),
            torch.enable_grad(),
            explained(),
        ):
            outputs = network.eval()(*network.as_inputs(samples))
            _check_forward(network, samples, outputs)
            return _check_gradients(network, outputs)
    finally:
        network.train(was_training)
        torch.backends.cuda.matmul.allow_tf32, torch.backends.cudnn.allow_tf32 = allowed


def _check_forward(network: TrainableNetwork, samples: Arrays, outputs: tuple[torch.Tensor, ...]) -> None:
    model, signature = network.as_written(), network.signature
    inputs = {tensor.name: samples[tensor.name].astype(tensor.dtype) for tensor in signature.inputs}
    try:
        reference = Reference(model)

        def run(inputs: Arrays) -> Arrays:
            return {name: array for name, array in reference.run(inputs).items() if name in network.output_names}

        expected = signature.run_samples(run, inputs, signature.fixed_batch or 1)
    except CannotEvaluate as error:
        raise InputError(
            f"The network cannot be trained until it runs. {error.problem}",
            "Mend its blockers on the Repair page, or with `workbench repair`.",
        ) from error
    allowed, random = _allowed_error(model), network.random_outputs
    for name, tensor in zip(network.output_names, outputs, strict=True):
        actual = tensor.detach().cpu().double().numpy()
        # A decision such as an ArgMax can flip on rounding, and takes no part in training.
        is_compared = name not in random and expected[name].dtype.kind == "f"
        gap = _error(expected[name], actual) if is_compared or actual.shape != expected[name].shape else 0
        if not gap <= allowed:
            raise WorkbenchError(
                f"PyTorch does not compute the output '{name}' as the reference does, so the network was not trained. "
                + (f"They differ by {gap:.2%}." if np.isfinite(gap) else "Their shapes or their NaNs differ."),
                "This is a bug. Please report it with the network. Cutting the network earlier may avoid it.",
            )


def _error(expected: Array, actual: Array) -> float:
    is_finite = np.isfinite(expected)
    if expected.shape != actual.shape or not np.array_equal(is_finite, np.isfinite(actual)):
        return np.inf
    wanted = expected[is_finite].astype(float)
    return float(np.linalg.norm(wanted - actual[is_finite]) / (np.linalg.norm(wanted) + 1e-4 * wanted.size**0.5 or 1))


def _allowed_error(model: ir.Model) -> float:
    nodes = list(model.graph.all_nodes())
    if any(node.op_type == "QuantizeLinear" for node in nodes):
        return _QUANTIZED_ERROR
    halves = ir.DataType.FLOAT16, ir.DataType.BFLOAT16
    return _HALF_ERROR if any(value.dtype in halves for node in nodes for value in node.outputs) else _FLOAT_ERROR


def _check_gradients(network: TrainableNetwork, outputs: tuple[torch.Tensor, ...]) -> tuple[Untrainable, ...]:
    trained = {name: parameter for name, parameter in network.weights.items() if parameter.requires_grad}
    ends = [output for output in outputs if output.requires_grad]
    gradients: tuple[torch.Tensor | None, ...] = (None,) * len(trained)
    if ends:
        directions = [torch.randn_like(end) for end in ends]
        gradients = torch.autograd.grad(ends, list(trained.values()), directions, allow_unused=True)
    found = dict.fromkeys(network.quantized_layers, "its weights are stored as integers")
    shown = " or ".join(f"'{name}'" for name in network.output_names[:_MOST_NAMED])
    learning = set()
    for name, gradient in zip(trained, gradients, strict=True):
        if gradient is None:
            found |= dict.fromkeys(network.layers_of(name), f"no gradient reaches it from {shown}")
        elif not gradient.isfinite().all():
            found |= dict.fromkeys(network.layers_of(name), "its gradient is infinite or NaN")
        else:
            learning.add(name)
    untrainable = tuple(Untrainable(*item) for item in found.items())
    if not learning:
        reasons = " ".join(map(str, untrainable[-_MOST_NAMED:])) or "It has no weights."
        raise InputError(
            f"Nothing in the network can be trained. {reasons}",
            "Open a float network, and cut off any ArgMax, rounding or sampling that follows its scores.",
        )
    network.train_only(learning)
    return untrainable
