"""From a loaded PyTorch module to ONNX, for every kind of file that holds one.

A module that keeps state in its own tensors, as a robot's recurrent policy does, would be exported as one that forgets
everything between calls. So it is run first. Each tensor that changed becomes an input, and an output with `_next`
after its name.
"""

import io
import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import reduce
from pathlib import Path
from typing import Any

import onnx
import onnx_ir as ir
import torch
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils import _pytree as pytree

from workbench.base.errors import InputError
from workbench.network.editor import Namer
from workbench.network.graph import is_random, name_of
from workbench.network.importers.builder import OPSET
from workbench.network.importers.frameworks.exporting import Exported, explained
from workbench.network.importers.frameworks.module_state import changed_tensors, own_numbers, own_tensors
from workbench.network.importers.frameworks.requests import Shape
from workbench.network.importers.frameworks.tidying import tidy
from workbench.network.ranges import range_of
from workbench.network.tensors import Arrays
from workbench.network.traversal import reachable

PYTORCH = f"PyTorch {torch.__version__.partition('+')[0]}"
EXPORT_YOURSELF = "In the program that defines the model, export it with torch.onnx.export, and open that file."
_OLDEST_PROGRAM_OPSET = 18
_LOUDNESS = 1e4
_READS_VALUES = [[name] for name in ("_local_scalar_dense", "allclose", "equal", "is_nonzero", "item")]

Tensors = dict[str, torch.Tensor]


class FlatModule(torch.nn.Module):
    """A module as a function from tensors to tensors. Its state comes after the inputs, and after the outputs."""

    def __init__(self, module: Any, path: Path, examples: Tensors, structure: Any = None) -> None:
        """`structure` is that of the module's positional and keyword arguments, if those are not just the tensors."""
        super().__init__()
        self.module, self._structure, self._count = module, structure, len(examples)
        self.training = False  # After an export, PyTorch gives this mode to all the modules inside.
        before = {name: tensor.clone() for name, tensor in own_tensors(module).items()}
        with torch.no_grad():
            result = self._call([tensor.clone() for tensor in examples.values()])
        changed, numbers = changed_tensors(module, before), own_numbers(module)
        # Some state, such as a running maximum, follows only inputs of another size.
        with suppress(Exception), torch.no_grad():
            for gain in (_LOUDNESS, -_LOUDNESS):
                self._call([each * gain if each.is_floating_point() else each.clone() for each in examples.values()])
        changed |= changed_tensors(module, before)
        self.state = {name: tensor for name, tensor in before.items() if name in changed}
        if counters := [name for name, now in own_numbers(module).items() if numbers.get(name, now) != now]:
            raise InputError(
                f"The model in {path} changes its number '{counters[0]}' in each call, and an export would freeze it.",
                "Keep it in a tensor, with register_buffer, or take it out of `forward`. Then save the model again.",
            )
        if any(name.endswith("running_mean") for name in self.state):
            raise in_training_mode(path, "batch normalization")
        name = Namer(examples)
        kept = {name(key.replace(".", "_")): tensor for key, tensor in self.state.items()}
        self.examples = examples | kept
        leaves = [keys for keys, leaf in pytree.tree_flatten_with_path(result)[0] if isinstance(leaf, torch.Tensor)]
        if any(getattr(each, "dtype", None) == torch.bfloat16 for each in pytree.tree_leaves([examples, result])):
            raise InputError(
                f"The model in {path} takes or gives bfloat16, which ONNX Runtime does not run on the CPU.",
                "Save model.float() instead. You can then build it for bf16.",
            )
        if not leaves:
            raise InputError(f"The model in {path} gives no tensor.", "Save a model whose `forward` returns tensors.")
        self.output_names = [name(_output_name(keys)) for keys in leaves] + [name(f"{key}_next") for key in kept]

    def forward(self, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        for name, tensor in zip(self.state, tensors[self._count :], strict=True):
            owner, _, attribute = name.rpartition(".")
            setattr(_at(self.module, owner), attribute, tensor.clone())
        results = [leaf for leaf in pytree.tree_leaves(self._call(tensors)) if isinstance(leaf, torch.Tensor)]
        return (*results, *(_at(self.module, name) for name in self.state))

    def run(self, inputs: Arrays) -> Arrays:
        with torch.no_grad():
            results = self(*(torch.tensor(inputs[name]) for name in self.examples))
        return {name: result.numpy(force=True).copy() for name, result in zip(self.output_names, results, strict=True)}

    def exported(self, model: ir.Model, shapes: Mapping[str, Shape], *, is_traced: bool = True) -> Exported:
        examples = {name: tensor.numpy(force=True) for name, tensor in self.examples.items()}
        names = list(self.examples)[self._count :]
        notes = (state_note(names, starts_at_zero=not any(examples[name].any() for name in names)),) * bool(names)
        return Exported(model, PYTORCH, self.run, examples, shapes, is_traced, notes)

    def _call(self, tensors: Sequence[torch.Tensor]) -> Any:
        inputs = tensors[: self._count]
        arguments, keywords = self._structure(inputs) if self._structure else (inputs, {})
        return self.module(*arguments, **keywords)


def state_note(names: Sequence[str], *, starts_at_zero: bool) -> str:
    start = (
        "Start with zeros" if starts_at_zero else "The saved state is not all zeros: start as the model's reset does"
    )
    return (
        f"The model keeps state between calls, which is now the input{'s' * (len(names) > 1)} {', '.join(names)}. "
        f"{start}, and give each call the outputs that end in _next from the call before."
    )


def in_training_mode(path: Path, layer: str) -> InputError:
    return InputError(
        f"{path} was saved in training mode, so its {layer} does not compute what it should at inference.",
        "Call model.eval() before you export or trace the model, and save it again.",
    )


def check_is_for_inference(model: ir.Model, path: Path) -> None:
    for node in model.graph.all_nodes():
        if node.op_type == "Dropout" and is_random(node):
            raise in_training_mode(path, "dropout")


def export_by_tracing(
    module: Any,
    path: Path,
    examples: Tensors,
    outputs: Sequence[str],
    shapes: Mapping[str, Shape],
    fix: str = EXPORT_YOURSELF,
) -> ir.Model:
    """With the exporter that takes TorchScript, and its branches and loops. A word in `shapes` is an open size."""
    axes = {name: {at: size for at, size in enumerate(shapes[name]) if isinstance(size, str)} for name in shapes}
    for name, words in axes.items():  # A range is set afterwards, as it is on any network.
        words |= {at: own.name or f"{name}_{at}" for at, size in words.items() if (own := range_of(size))}
    content = io.BytesIO()
    with explained(path, f"PyTorch cannot export {path} to ONNX", fix), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        with torch.no_grad():
            torch.onnx.export(
                module,
                tuple(examples.values()),
                content,  # type: ignore[arg-type]
                dynamo=False,
                opset_version=OPSET,
                input_names=list(examples),
                output_names=list(outputs),
                dynamic_axes=axes,
            )
    return tidy(ir.from_proto(onnx.load_model_from_string(content.getvalue())))


def export_program(program: Any, flat: FlatModule, path: Path) -> ir.Model:
    """With the exporter that takes an exported program."""
    with explained(path, f"PyTorch cannot export {path} to ONNX", EXPORT_YOURSELF), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        result = torch.onnx.export(program, (), opset_version=_OLDEST_PROGRAM_OPSET, optimize=False, verbose=False)
    assert result is not None
    graph = result.model.graph
    tensors = [value for value in graph.outputs if value.producer() or not value.is_initializer()]
    if len(graph.inputs) != len(flat.examples) or len(graph.outputs) < len(flat.output_names):
        raise InputError(f"The model in {path} takes or gives something other than tensors.", EXPORT_YOURSELF)
    if len(graph.outputs) > len(flat.output_names):  # The others are plain numbers.
        graph.outputs[:] = tensors[: len(flat.output_names)]
    model = tidy(result.model, [*flat.examples, *flat.output_names])
    _name_open_sizes(model)
    return model


def export_module(flat: FlatModule, path: Path, shapes: Mapping[str, Shape]) -> ir.Model:
    """For a module that is Python code. An example of size 1 would fix the axis that it is meant to leave open."""
    axes = [
        {at: torch.export.Dim.AUTO for at, size in enumerate(shapes[name]) if isinstance(size, str)} for name in shapes
    ]
    examples = tuple(
        torch.cat([each, each]) if 0 in opened else each
        for each, opened in zip(flat.examples.values(), axes, strict=True)
    )
    with explained(path, f"PyTorch cannot export {path}", EXPORT_YOURSELF):
        program = torch.export.export(flat, examples, dynamic_shapes=[tuple(axes)])
    return export_program(program, flat, path)


def export_one_call(flat: FlatModule, path: Path) -> ir.Model:
    """From the operators that one call runs, at the sizes of that call. It follows changes to a module's tensors.

    Gradients stay on, since without them attention takes a fused path that has no export.
    """
    examples = tuple(flat.examples.values())
    with explained(path, f"PyTorch cannot export {path} to ONNX", EXPORT_YOURSELF):
        call = make_fx(flat, pre_dispatch=True, _error_on_data_dependent_ops=False)(*examples)
        computed = reachable(call.graph.find_nodes(op="placeholder"), lambda node: node.users)
        if any(str(node.target).split(".")[1:2] in _READS_VALUES for node in computed):
            raise InputError(
                f"What the model in {path} does depends on the values in its tensors, and its export would follow "
                "only one branch.",
                "Write the branches with torch.where, and save the model again.",
            )
        call.graph.eliminate_dead_code()
        call.recompile()
        program = torch.export.export(call, examples)
    return export_program(program, flat, path)


def _name_open_sizes(model: ir.Model) -> None:
    """A program keeps only symbols such as s77."""
    names: dict[str | None, str] = {}
    for value in model.graph.inputs:
        for axis, size in enumerate(value.shape or ()):
            if not isinstance(size, int):
                names.setdefault(
                    size.value, f"{name_of(value)}_{axis}" if axis or "batch" in names.values() else "batch"
                )
    for value in (*model.graph.inputs, *model.graph.outputs):
        if value.shape is not None:
            sizes = [size if isinstance(size, int) else names.get(size.value) for size in value.shape]
            value.shape = ir.Shape(sizes)


def _at(module: Any, name: str) -> Any:
    return reduce(getattr, filter(None, name.split(".")), module)


def _output_name(keys: Sequence[Any]) -> str:
    """A dictionary's keys and a named tuple's fields are kept."""
    words = [str(getattr(key, "key", getattr(key, "name", getattr(key, "idx", "")))) for key in keys]
    return "_".join(words if words and not words[0].isdecimal() else ["output", *words])
