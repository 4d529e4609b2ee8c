"""TorchScript, and any other module that is saved with no record of the inputs that it takes."""

import inspect
from collections.abc import Iterator, Mapping
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from itertools import islice, product
from pathlib import Path
from typing import Any

import onnx_ir as ir
import torch

from workbench.base import limits
from workbench.base.errors import InputError, WorkbenchError, unknown_name
from workbench.network.graph import inputs_of
from workbench.network.importers.frameworks.exporting import Exported, explained, reason_of
from workbench.network.importers.frameworks.requests import ConversionRequest, NeedsShapes, Shape
from workbench.network.importers.frameworks.torch_modules import (
    EXPORT_YOURSELF,
    PYTORCH,
    FlatModule,
    Tensors,
    check_is_for_inference,
    export_by_tracing,
    export_module,
    export_one_call,
)
from workbench.network.ranges import range_of
from workbench.network.tensors import shape_text

# Nothing says what type an input has, so these are tried in turn.
_TYPES, _MOST_TRIED = (torch.float32, torch.int64, torch.bool, torch.uint8), 64
_OPEN_SIZE, _USUAL_SIDE = 16, 224  # For the example of an axis that the user leaves open, and of a picture.


def convert_torchscript(request: ConversionRequest) -> Exported:
    path = request.path
    with (
        explained(path, f"{PYTORCH} cannot load {path}", "Save it again with torch.jit.save."),
        path.open("rb") as file,
    ):
        module = torch.jit.load(file, map_location="cpu")  # type: ignore[no-untyped-call]
    if not hasattr(module, "forward"):
        raise InputError(f"The module in {path} has no method `forward`.", "Save one whose `forward` is the network.")
    arguments = module.forward.schema.arguments[1:]
    for argument in arguments:
        if not argument.has_default_value() and str(argument.type) != "Tensor":
            raise InputError(
                f"The argument '{argument.name}' of the module in {path} is a {argument.type}, and not a tensor.",
                "Save it inside a module whose `forward` takes only tensors.",
            )
    required = [argument.name for argument in arguments if not argument.has_default_value()]
    return _convert(module, request, required, dict(zip(required, _traced_inputs(path), strict=False)))


def _traced_inputs(path: Path) -> list[torch.Tensor]:
    """Tensors like those that the module was traced with, if the file says. The copy with these shapes is dropped."""
    with suppress(RuntimeError), path.open("rb") as file:
        module = torch.jit.load(file, map_location="cpu", _restore_shapes=True)  # type: ignore[no-untyped-call]
        inputs = list(module.graph.inputs())[1:]
        if all(each.isCompleteTensor() for each in inputs):
            return [_example(tuple(each.type().sizes()), each.type().dtype()) for each in inputs]
    return []


def convert_module(module: torch.nn.Module, request: ConversionRequest) -> Exported:
    parameters = inspect.signature(module.forward).parameters.values()
    required = [each.name for each in parameters if each.default is each.empty and each.kind != each.VAR_KEYWORD]
    return _convert(module, request, required, {})


def _convert(module: Any, request: ConversionRequest, names: list[str], traced: Tensors) -> Exported:
    path = request.path
    if hasattr(module, "training"):  # A frozen module is in neither mode.
        module.eval()
    if not traced and any(weight.dtype in (torch.float16, torch.bfloat16) for weight in module.parameters()):
        module.float()
    given = request.shapes or ({} if traced or len(request.earlier_shapes) != len(names) else request.earlier_shapes)
    if traced and given.keys() <= traced.keys():
        shapes = {
            name: ("batch", *each.shape[1:]) if each.dim() > 1 else (*each.shape,) for name, each in traced.items()
        }
        shapes |= given
    else:
        shapes = _in_order(module, request, names, given)
    for name, shape in shapes.items():
        limits.TENSOR.check(_sized(shape).numel(), f"The input '{name}' would have")
    flat = _first_that_runs(module, request, shapes, {name: traced[name] for name in traced if name not in given})
    if flat.state:
        model = export_one_call(flat, path)
    elif isinstance(module, torch.jit.ScriptModule):
        model = _export_script(flat, path, shapes)
    else:
        model = export_module(flat, path, shapes)
    check_is_for_inference(model, path)
    exported = flat.exported(model, given, is_traced=isinstance(module, torch.jit.ScriptModule))
    fixed = [each for each in inputs_of(model) if each.name in given and each.shape != given[each.name]]
    notes = (
        f"'{each.name}' could be converted only at one size, {shape_text(each.shape)}."
        for each in fixed
        if all(isinstance(size, int) for size in each.shape or ())
    )
    return replace(exported, notes=(*exported.notes, *notes))


def _export_script(flat: FlatModule, path: Path, shapes: Mapping[str, Shape]) -> ir.Model:
    """The exporter for TorchScript keeps sizes open, and branches and loops. But it refuses the whole module for one
    operator in a branch that never runs, or for a dictionary. One call has neither, and has fixed sizes.
    """
    module = flat.module
    try:
        if len(module.forward.schema.arguments) > 1 + len(flat.examples):  # The trace fills in the defaults.
            with explained(path, f"PyTorch cannot trace {path}", EXPORT_YOURSELF):
                module = torch.jit.trace(flat, tuple(flat.examples.values()), check_trace=False)  # type: ignore[no-untyped-call]
        return export_by_tracing(module, path, flat.examples, flat.output_names, shapes)
    except InputError:
        with suppress(InputError):
            return export_one_call(flat, path)
        raise


def _in_order(
    module: Any, request: ConversionRequest, names: list[str], given: Mapping[str, Shape]
) -> dict[str, Shape]:
    """By the names of the arguments. Where none is used, the shapes go to the arguments in turn, and name them."""
    if len(given) == len(names) and given.keys().isdisjoint(names):
        return dict(given)
    for name in given.keys() - names:
        raise unknown_name(f"input of {request.path.name}", name, names)
    if not names:
        raise InputError(f"The module in {request.path} takes no input.", EXPORT_YOURSELF)
    if given.keys() != set(names):
        likely = _likely_shape(module) if len(names) == 1 else None
        raise NeedsShapes.of(
            f"{request.path} does not say what shapes its inputs have." + " It runs on the one below." * bool(likely),
            {name: given.get(name, likely) for name in names},
        )
    return {name: given[name] for name in names}


def _sized(shape: Shape) -> torch.Size:
    sizes = (((own.high if at else own.low) if (own := range_of(size)) else size) for at, size in enumerate(shape))
    return torch.Size(size if isinstance(size, int) else _OPEN_SIZE if at else 1 for at, size in enumerate(sizes))


def _example(shape: Shape, dtype: torch.dtype) -> torch.Tensor:
    draws = torch.rand(_sized(shape), generator=torch.Generator().manual_seed(0))
    return (
        draws.to(dtype) if dtype.is_floating_point else (draws * (256 if dtype == torch.uint8 else 2)).long().to(dtype)
    )


def _first_that_runs(
    module: Any, request: ConversionRequest, shapes: Mapping[str, Shape], known: Tensors
) -> FlatModule:
    own = next((each.dtype for each in module.parameters() if each.is_floating_point()), _TYPES[0])
    unknown, errors = [name for name in shapes if name not in known], []
    mixes = sorted(islice(product((own, *_TYPES[1:]), repeat=len(unknown)), 4096), key=lambda mix: len(set(mix)))
    for types in mixes[:_MOST_TRIED]:
        made = {name: _example(shapes[name], dtype) for name, dtype in zip(unknown, types, strict=True)}
        try:
            return FlatModule(module, request.path, {name: (made | known)[name] for name in shapes})
        except WorkbenchError:
            raise
        except Exception as error:
            errors.append(error)
    listed = ", ".join(f"{name} of {shape_text(shape)}" for name, shape in shapes.items())
    problem = f"The module in {request.path} does not run on {listed}: {reason_of(errors[0])}."
    raise NeedsShapes.of(problem, dict.fromkeys(shapes))


def _likely_shape(module: Any) -> Shape | None:
    """One that a weight suggests, and that the module takes. Others may be as right, so the user has to say."""
    for shape in islice(dict.fromkeys(_suggested_shapes(module)), 6):
        with suppress(Exception), torch.no_grad():
            deepcopy(module)(_example(shape, torch.float32))
            return shape
    return None


def _suggested_shapes(module: Any) -> Iterator[Shape]:
    for weight in module.parameters():
        if weight.dim() == 2:
            yield "batch", weight.shape[1]
        elif weight.dim() == 4:
            yield "batch", weight.shape[1], _USUAL_SIDE, _USUAL_SIDE
