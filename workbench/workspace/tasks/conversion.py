"""Converting another framework's file to ONNX, and holding the result to that framework's own outputs."""

import zipfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from pkgutil import resolve_name

import numpy as np
import onnx_ir as ir

from workbench.base import limits
from workbench.base.errors import InputError
from workbench.base.files import sha256_of
from workbench.jobs.reporter import Reporter
from workbench.network.batch_axis.row_mixing import mark_row_mixing
from workbench.network.graph import is_random, name_of, shape_of, signature_of
from workbench.network.importers import frameworks
from workbench.network.importers.frameworks.exporting import Exported, check_archive
from workbench.network.importers.frameworks.requests import ConversionRequest, Shape
from workbench.network.importers.onnx_file import read_onnx
from workbench.network.reference.evaluator import CannotEvaluate
from workbench.network.reference.input_range import scaled_to_input_range
from workbench.network.reference.interpreter import NodeInterpreter
from workbench.network.serialization import weights_of, write_onnx
from workbench.network.shapes.inference import reinfer_shapes
from workbench.network.source import Attachment, Conversion
from workbench.network.tensors import Array, Arrays
from workbench.repair.comparison import compare
from workbench.repair.edits import Evidence

Run = tuple[Arrays, Arrays]
_RUNS = 4
# Of an output's largest value. The first is that of any recorded outputs. The second is for a network in 16 or 8 bits,
# which each runtime rounds in its own way.
_TOLERANCE, _COARSE_TOLERANCE = 1e-4, 0.02
_EXPORT_YOURSELF = "Export it to ONNX in the program that defines it, and check that file with `workbench record`."


def convert(reporter: Reporter, converter: str, request: ConversionRequest, network: Path, outputs: Path) -> Conversion:
    """Writes the network, and the framework's outputs if it has any."""
    path = request.path
    check_archive(path)
    file = Attachment.of(str(path))
    reporter.progress(f"Converting {path.name}")
    exported: Exported = resolve_name(f"{frameworks.__name__}.{converter}")(request)
    model, notes = exported.model, exported.notes
    limits.FRAMEWORK_WEIGHTS.check(sum(each.nbytes for each in weights_of(model)), f"The weights of {path} take")
    conversion = Conversion(file=file, framework=exported.framework, shapes=dict(exported.shapes), notes=notes)
    if exported.run is None or any(map(is_random, model.graph)):
        write_onnx(model, network)
        note = f"It draws random numbers, so it was not compared with {exported.framework}."
        return conversion.changed(notes=(*notes, note)) if exported.run else conversion

    reporter.progress(f"Comparing with {exported.framework}")
    is_coarse = any(each.dtype == ir.DataType.FLOAT16 for each in weights_of(model)) or any(
        node.op_type == "QuantizeLinear" for node in model.graph
    )
    check = _Check(exported, exported.run, _COARSE_TOLERANCE if is_coarse else _TOLERANCE)
    examples = _resized(model, exported.examples, request.shapes)
    runs = check.runs(examples, _RUNS) or check.runs(examples := exported.examples, _RUNS)
    if not runs:
        raise InputError(f"{exported.framework} gives no finite outputs for {path}.", "Check its weights for NaN.")
    try:
        evidence = check.evidence(runs)
    except CannotEvaluate as error:
        raise InputError(f"The ONNX that was made of {path} does not run. {error.problem}", _EXPORT_YOURSELF) from error
    if evidence.verdict != "same" and not check.is_repeatable(runs[0][0]):
        raise InputError(
            f"The model in {path} gives other outputs each time for the same inputs, so it keeps state that was not "
            "found, as in a list or in an attribute that starts as None.",
            "Keep its state in tensors from the start, with register_buffer, or pass it in and out of `forward`.",
        )
    if evidence.verdict != "same":
        raise InputError(f"The ONNX that was made of {path} does not give its outputs. {evidence}", _EXPORT_YOURSELF)
    notes += check.fix_sizes_that_do_not_hold(examples)
    write_onnx(model, network)
    if not is_coarse:
        _write_recording(read_onnx(network), runs, outputs)
    return conversion.changed(
        largest_difference=evidence.largest_difference,
        runs=len(runs),
        recording_sha256=None if is_coarse else sha256_of(outputs),
        notes=notes,
    )


class _Check:
    def __init__(self, exported: Exported, run: Callable[[Arrays], Arrays], tolerance: float) -> None:
        self._exported, self._model, self._run, self._tolerance = exported, exported.model, run, tolerance
        self._interpreter = NodeInterpreter(exported.model)

    def runs(self, like: Arrays, count: int) -> list[Run]:
        """The framework's. Those that it refuses are left out, as where a float stands for an index."""
        found = []
        for seed in range(2 * count):
            generator = np.random.default_rng(seed)
            inputs = {
                name_of(value): _drawn(value, like[name_of(value)], generator, is_signed=seed % 2 == 0)
                for value in self._model.graph.inputs
            }
            with suppress(Exception):
                results = self._run(like | inputs)
                if not any(np.isnan(each).any() or np.isinf(each).all() for each in results.values() if each.size):
                    found.append((inputs, results))
            if len(found) == count:
                break
        return found

    def is_repeatable(self, inputs: Arrays) -> bool:
        first, second = (self._run(self._exported.examples | inputs) for _ in range(2))
        return all(np.array_equal(first[name], second[name], equal_nan=True) for name in first)

    def evidence(self, runs: list[Run]) -> Evidence:
        actual = [self._interpreter.run(inputs) for inputs, _ in runs]
        pairs = []
        for name in runs[0][1]:
            both = [(expected[name], ours[name]) for (_, expected), ours in zip(runs, actual, strict=True)]
            misshapen = next(((theirs, ours) for theirs, ours in both if theirs.shape != ours.shape), None)
            theirs, ours = (np.concatenate([array.ravel() for array in side]) for side in zip(*both, strict=True))
            pairs.append(misshapen or (theirs, ours))
        return compare(pairs, self._exported.framework, len(runs), self._tolerance)

    def fix_sizes_that_do_not_hold(self, examples: Arrays) -> tuple[str, ...]:
        """Try another size for each open axis. Where that gives other outputs, it gets the size that was checked."""
        inputs, notes = self._model.graph.inputs, []
        names = dict.fromkeys(size for value in inputs for size in shape_of(value) or () if isinstance(size, str))
        for name in names:
            shapes = {
                name_of(value): tuple(zip(shape_of(value) or (), examples[name_of(value)].shape, strict=True))
                for value in inputs
            }
            other = {
                key: tuple(own * (2 if size == name else 1) for size, own in pairs) for key, pairs in shapes.items()
            }
            runs = self.runs(_resized(self._model, examples, other), 1)
            with suppress(CannotEvaluate):
                if self.evidence(runs).verdict == "same" if runs else not self._exported.is_traced:
                    continue
            for value in inputs:
                value.shape = ir.Shape([own if size == name else size for size, own in shapes[name_of(value)]])
            reinfer_shapes(self._model, keep_declared=False)
            notes.append(f"The size of '{name}' is fixed, because the converted network is wrong at other sizes.")
        return tuple(notes)


def _resized(model: ir.Model, examples: Arrays, shapes: Mapping[str, Shape]) -> Arrays:
    """With the sizes that `shapes` gives to open axes, wherever an axis of that name is."""
    declared = {name_of(value): shape_of(value) or () for value in model.graph.inputs}
    sizes = {
        own: size
        for name in shapes.keys() & declared.keys()
        for own, size in zip(declared[name], shapes[name], strict=False)
        if isinstance(own, str) and isinstance(size, int)
    }
    resized = dict(examples)
    for name, shape in declared.items():
        wanted = [sizes.get(str(own), size) for own, size in zip(shape, examples[name].shape, strict=True)]
        limits.TENSOR.check(np.prod(wanted, dtype=float), f"The input '{name}' would have")
        resized[name] = np.resize(examples[name], wanted)
    return resized


def _drawn(value: ir.Value, example: Array, generator: np.random.Generator, *, is_signed: bool) -> Array:
    """Whole numbers stay within the example's, which are known to be valid."""
    if example.dtype.kind != "f":
        numbers = generator.integers(int(example.min()), int(example.max()), example.shape, endpoint=True)
        return np.asarray(numbers).astype(example.dtype)
    if is_signed:
        return scaled_to_input_range(value, np.asarray(generator.standard_normal(example.shape), example.dtype))
    return np.asarray(generator.uniform(0, 2, example.shape), example.dtype)


def _write_recording(model: ir.Model, runs: list[Run], path: Path) -> None:
    """As `workbench record` takes it, with a row for each sample."""
    mark_row_mixing(model)
    arrays = [inputs | results for inputs, results in runs]
    join = np.concatenate if signature_of(model).is_batched else np.stack
    with zipfile.ZipFile(path, "w") as archive:
        for name in arrays[0]:
            if len({each[name].shape for each in arrays}) == 1:  # The number of boxes found, say, has no rows.
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.save(member, join([each[name] for each in arrays]))
