"""Keras's `.keras` and `.h5`. Keras 3 loads the file and runs it on PyTorch, which traces it."""

import os
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

# Before Keras is imported. With a home of its own, it neither reads the user's settings nor writes any.
os.environ |= {"KERAS_BACKEND": "torch", "KERAS_TORCH_DEVICE": "cpu", "KERAS_HOME": tempfile.mkdtemp()}

import keras
import torch

from workbench.base import limits
from workbench.base.errors import InputError, unknown_name
from workbench.network.editor import Namer
from workbench.network.importers.frameworks.exporting import Exported, explained
from workbench.network.importers.frameworks.keras_layers import exported_as_operators, layers_in
from workbench.network.importers.frameworks.keras_loading import EXPORT_YOURSELF, KERAS, load_model
from workbench.network.importers.frameworks.requests import ConversionRequest, NeedsShapes, Shape
from workbench.network.importers.frameworks.torch_modules import export_by_tracing, state_note
from workbench.network.tensors import Arrays, shape_text

_RUN_FAILS = "A layer of your own, or a Lambda that calls TensorFlow, has to be written with keras.ops."


def convert_keras(request: ConversionRequest) -> Exported:
    path = request.path
    model = load_model(path)
    inputs = _inputs_of(model, path)
    shapes, given = _shapes(inputs, request, _is_batch_incidental(model))
    examples = {}
    for name, shape in shapes.items():
        sizes = torch.Size(size if isinstance(size, int) else 1 for size in shape)
        limits.TENSOR.check(sizes.numel(), f"The input '{name}' would have")
        examples[name] = (torch.arange(sizes.numel()).reshape(sizes) % 2).to(getattr(torch, inputs[name].dtype))
    with explained(path, f"{KERAS} cannot run {path} on PyTorch", _RUN_FAILS):
        flat = _FlatModel(model, examples).eval()
        arrays = {name: tensor.numpy() for name, tensor in flat.examples.items()}
        flat.run(arrays)
    with exported_as_operators(model):
        exported = export_by_tracing(flat, path, flat.examples, flat.output_names, shapes, EXPORT_YOURSELF)
    states = list(flat.examples)[len(examples) :]
    notes = (state_note(states, starts_at_zero=True),) * bool(states)
    return Exported(exported, KERAS, flat.run, arrays, given, notes=notes)


def _inputs_of(model: Any, path: Path) -> dict[str, Any]:
    if not getattr(model, "inputs", None):
        raise InputError(
            f"The model in {path} does not say what its inputs are.", "Begin it with keras.Input, and save it again."
        )
    inputs = {tensor.name: tensor for tensor in model.inputs}
    for name in (name for name, tensor in inputs.items() if not hasattr(torch, tensor.dtype)):
        raise InputError(
            f"The input '{name}' of {path} takes {inputs[name].dtype}s, and an engine takes only numbers.",
            "Save the model without the layers that turn text into numbers, such as TextVectorization.",
        )
    return inputs


def _is_batch_incidental(model: Any) -> bool:
    """A Sequential with no Input is saved with the size of the first batch that it saw, and takes any other."""
    return isinstance(model, keras.Sequential) and not _stateful_layers(model)


def _stateful_layers(model: Any) -> list[Any]:
    return [each for each in layers_in(model) if isinstance(each, keras.layers.RNN) and each.stateful]


def _shapes(
    inputs: Mapping[str, Any], request: ConversionRequest, opens_batch: bool
) -> tuple[dict[str, Shape], dict[str, Shape]]:
    """Of all the inputs, and of those that the user gave. Keras computes its padding from the sizes that it sees."""
    own = {
        name: ("batch" if opens_batch else tensor.shape[0] or "batch", *tensor.shape[1:])
        for name, tensor in inputs.items()
    }
    given = {name: shape for name, shape in request.earlier_shapes.items() if None in own.get(name, ())}
    given |= request.shapes
    for name, shape in given.items():
        if name not in own:
            raise unknown_name(f"input of {request.path.name}", name, own)
        if len(shape) != len(own[name]) or any(
            old not in (None, new) for old, new in zip(own[name][1:], shape[1:], strict=True)
        ):
            raise InputError(
                f"The shape {shape_text(shape)} does not fit input '{name}', which is {shape_text(own[name])}.",
                "Give as many dimensions, and keep the sizes that the model fixes.",
            )
    shapes = own | given
    if unsized := [name for name, shape in shapes.items() if not all(isinstance(size, int) for size in shape[1:])]:
        problem = f"{request.path} leaves sizes of {', '.join(unsized)} open, and only the batch can stay so."
        raise NeedsShapes.of(problem, {name: own[name] if name in unsized else shapes[name] for name in shapes})
    return shapes, given


class _FlatModel(torch.nn.Module):
    """A model as a function from tensors to tensors. The state of its stateful layers follows both."""

    def __init__(self, model: Any, examples: dict[str, torch.Tensor]) -> None:
        super().__init__()
        self._call, self._count = model.__call__, len(examples)
        self._structure = model.inputs[0] if isinstance(model, keras.Sequential) else model.input
        self._weights = torch.nn.ParameterList(model.parameters())
        module_name = Namer(dir(self))
        for layer in layers_in(model):  # The exporter names each node after the module that it was in.
            self.add_module(module_name(layer.name.replace(".", "_")), layer)
        name = Namer(examples)
        stateful = _stateful_layers(model)
        state = {
            name(f"{layer.name}_{kind}"): torch.zeros(tuple(variable.shape))
            for layer in stateful
            for kind, variable in zip(("hidden", "cell"), keras.tree.flatten(layer.states), strict=False)
        }
        self._state = [variable for layer in stateful for variable in keras.tree.flatten(layer.states)]
        self.examples = examples | state
        keys = ["output"] if len(model.outputs) == 1 else model.output_names
        keys = (
            sorted(model.output) if not isinstance(model, keras.Sequential) and isinstance(model.output, dict) else keys
        )
        self.output_names = [name(str(key)) for key in (*keys, *(f"{key}_next" for key in state))]

    def forward(self, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        # Within this scope, Keras reads and assigns these tensors in place of its variables.
        with keras.StatelessScope(list(zip(self._state, tensors[self._count :], strict=True))) as scope:
            results = self._call(keras.tree.pack_sequence_as(self._structure, tensors[: self._count]), training=False)
        return (*keras.tree.flatten(results), *map(scope.get_current_value, self._state))

    def run(self, inputs: Arrays) -> Arrays:
        with torch.no_grad():
            results = self(*(torch.tensor(inputs[name]) for name in self.examples))
        return {name: result.numpy(force=True).copy() for name, result in zip(self.output_names, results, strict=True)}
