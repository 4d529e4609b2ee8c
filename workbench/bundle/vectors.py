"""A bundle's test vectors. No engine is its own judge: the expected outputs are the reference's for `model.onnx`."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from math import ceil, prod
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from workbench.base.errors import InputError
from workbench.bundle.cases import MOST_VALUES, TIME_STEPS, Case, CaseMaker, sample_count
from workbench.bundle.coverage import random_outputs, why_not_checked
from workbench.bundle.extreme_cases import makers_for_quantized
from workbench.bundle.manifest import EngineFacts, SelfTest
from workbench.bundle.rounding_noise import Hardware, deviations
from workbench.bundle.sequences import FEWEST_STEPS, resets_for, stepped
from workbench.bundle.size_vectors import at_one_size, rows_at
from workbench.bundle.tolerances import TOLERANCE, Tolerances, tolerances_of, uncompared
from workbench.data.images import ImageInput
from workbench.data.samples import RandomSamples, Samples
from workbench.network.graph import is_random, signature_of
from workbench.network.importers.onnx_file import read_onnx
from workbench.network.ranges import range_of
from workbench.network.reference.evaluator import CannotEvaluate, Reference
from workbench.network.reference.exact_fourier import transform_in_double
from workbench.network.reference.stepping import Stepper
from workbench.network.reference.synthetic_inputs import mark_settings
from workbench.network.signature import Signature
from workbench.network.tensors import Array, Arrays
from workbench.precision.formats import FORMATS
from workbench.precision.retype import retype_all
from workbench.repair.recording import Recording
from workbench.targets.backend import MODEL_FILE
from workbench.targets.registry import target_named
from workbench_resources.bundle.checking import NOT_CHECKED_FILE, PICTURE_FILE, RESETS_ALL, RESETS_FILE

# At a small size, a mask of random values can hide everything, which gives NaN.
_TRIED_AT_A_SIZE = 3
_MOST_OWN_CASES, _SAMPLES_FOR_STATISTICS = 8, 128


@dataclass(frozen=True)
class VectorSources:
    """The user's data. It goes into the vectors only `with_samples`."""

    samples: Samples
    recording: Recording | None
    with_samples: bool = False


@dataclass(frozen=True)
class Vectors:
    self_test: SelfTest
    # The network's own, if they have several time steps along an open first axis that is no batch.
    of_any_length: Signature | None


def write_vectors(bundle: Path, sources: VectorSources, facts: EngineFacts, *, takes_any_length: bool) -> Vectors:
    """Recorded samples come first, then the user's others, and last the cases that are made up."""
    mark_settings(model := read_onnx(bundle / MODEL_FILE))
    if target_named(facts.target).generates_code:
        transform_in_double(model)
    signature = signature_of(model).for_steps
    for kind, tensors in (("input", signature.inputs), ("output", signature.outputs)):
        for tensor in (tensor for tensor in tensors if tensor.dtype in ("object", "str", "string")):
            raise InputError(f"The {kind} '{tensor.name}' is not a tensor of numbers, which a bundle needs.")
    for node in filter(is_random, model.graph.all_nodes()):  # So that the same project gives the same bytes.
        node.attributes["seed"] = ir.AttrInt64("seed", 1) if node.op_type == "Dropout" else ir.AttrFloat32("seed", 1)
    image = _image_input(at_one_size(signature, 0), facts)
    maker = CaseMaker(model, reference_for(model), image, _some_rows(sources, signature))
    chosen = _choose_cases(maker, sources, facts, takes_any_length)
    if chosen.not_checked:
        tries = (_choose_cases(other, sources, facts, takes_any_length) for other in makers_for_quantized(maker))
        chosen = next((each for each in tries if not each.not_checked), chosen)
    cases, recorded, own, rows, inputs, expected, limits, not_checked, _ = chosen
    # Below fp32, an engine is meant to differ from the trained network by as much as its grade says.
    recording = sources.recording if not FORMATS[facts.precision].is_lower else None
    for number, (_, known) in enumerate(recorded if recording else ()):
        for name, array in known.items():
            _expect_recorded(expected[name][number, ...], limits[name], number, array)

    _save_cases(folder := bundle / "vectors", chosen, signature, facts.batch)
    whole = signature_of(model)  # Nothing says that state keeps its shape at every size of an open axis.
    has_ranges = any(range_of(size) for tensor in whole.inputs for size in tensor.shape or ())
    other_sizes = whole.trial_count - 1 if has_ranges or not whole.state else 0
    for trial in range(1, other_sizes + 1):
        _save_cases(folder / f"size_{trial}", _case_at(trial, maker, rows, facts), signature, facts.batch)
    if not_checked:
        (folder / NOT_CHECKED_FILE).write_text(f"{not_checked}\n", "utf-8", errors="replace", newline="\n")
    picture_case = next((number for number, case in enumerate(cases) if case.pictures), None)
    if picture_case is not None and (pictures := cases[picture_case].pictures):
        pictures[0].save(folder / PICTURE_FILE, compress_level=1)
        np.save(folder / "pixels.npy", np.atleast_3d(np.asarray(pictures[1])))
    self_test = SelfTest(
        cases=len(cases),
        recorded_cases=len(recorded),
        own_cases=len(recorded) + len(own),
        picture_case=picture_case,
        other_sizes=other_sizes,
        tolerance=TOLERANCE,
        not_checked=not_checked,
    )
    sized = {tensor.name: tensor.sized(facts.batch) for tensor in signature.inputs}
    is_open = takes_any_length and any(inputs[name].shape[1:] != shape for name, shape in sized.items())
    return Vectors(self_test, signature if is_open and not signature.is_batched else None)


class _Chosen(NamedTuple):
    cases: list[Case]
    recorded: list[tuple[Case, Arrays]]
    own: list[Case]
    rows: int
    inputs: Arrays
    expected: Arrays
    limits: dict[str, Tolerances]
    not_checked: str
    resets: list[int] | None = None


def _save_cases(folder: Path, chosen: _Chosen, signature: Signature, batch: int) -> None:
    def whole(array: Array) -> Array:
        """Rows are repeated to fill a batch that is larger than the samples that were run."""
        return array if chosen.rows == batch else array[:, np.arange(batch) % chosen.rows]

    folder.mkdir()
    if chosen.resets is not None:
        np.save(folder / RESETS_FILE, np.array(chosen.resets, np.int32))
    for number, tensor in enumerate(signature.inputs):
        _save(folder / f"input_{number}.npy", whole(chosen.inputs[tensor.name]), tensor.name)
    for number, name in enumerate(tensor.name for tensor in signature.outputs):
        _save(folder / f"output_{number}.npy", whole(chosen.expected[name]), name)
        _save(folder / f"allowed_{number}.npy", whole(chosen.limits[name].allowed), name)
        _save(folder / f"typical_{number}.npy", chosen.limits[name].typical, name)


def _case_at(trial: int, maker: CaseMaker, rows: int, facts: EngineFacts) -> _Chosen:
    signature = signature_of(maker.model).at_trial(trial)
    image = _image_input(at_one_size(signature, 0), facts) if maker.image else None
    maker = replace(maker, image=image, data=maker.data and rows_at(maker.data, signature))
    cases = maker.cases({tensor.name: tensor.sized(rows) for tensor in signature.inputs}, _TRIED_AT_A_SIZE)[:1]
    resets = [RESETS_ALL] if signature.state else None  # The case is the first step of a sequence.
    if resets:
        steps = [{tensor.name: cases[0].inputs[tensor.name] for tensor in signature.inputs}]
        cases = [Case(steps[0], next(stepped(Stepper(signature, maker.evaluate), steps, resets)))]
    inputs, expected = _stacked([cases[0].inputs]), _stacked([cases[0].outputs])
    limits = _limits(maker.model, cases, expected, facts, rows if signature.is_batched else None, resets or ())
    return _Chosen(cases, [], [], rows, inputs, expected, limits, "", resets)


def _choose_cases(maker: CaseMaker, sources: VectorSources, facts: EngineFacts, takes_any_length: bool) -> _Chosen:
    model, signature = maker.model, signature_of(maker.model)
    if signature.state:
        return _choose_steps(maker, sources, facts)
    made_up, rows = _made_up_cases(maker, signature, facts.batch, takes_any_length)
    recorded, own = _own_cases(maker, sources, made_up[0], rows) if sources.with_samples else ([], [])
    cases = [case for case, _ in recorded] + own + made_up
    if any(array.shape != cases[0].outputs[name].shape for case in cases for name, array in case.outputs.items()):
        # Outputs whose size follows the data do not stack. The case in which most is found shows most.
        cases = [max(cases, key=lambda case: sum(array.size for array in case.outputs.values()))]
        recorded = [each for each in recorded if each[0] is cases[0]]
        own = [case for case in own if case is cases[0]]

    inputs, expected = _stacked([case.inputs for case in cases]), _stacked([case.outputs for case in cases])
    limits = _limits(model, cases, expected, facts, rows if signature.is_batched else None)
    return _Chosen(cases, recorded, own, rows, inputs, expected, limits, why_not_checked(model, expected, limits))


def _choose_steps(maker: CaseMaker, sources: VectorSources, facts: EngineFacts) -> _Chosen:
    model, signature = maker.model, signature_of(maker.model).for_steps
    assert facts.state is not None
    shapes = {tensor.name: tensor.sized(facts.batch) for tensor in signature.inputs}
    (first,) = maker.cases(shapes, 1)
    values = max(
        1,
        *(
            sum(x.size for name, x in side.items() if name not in facts.state.names)
            for side in (first.inputs, first.outputs)
        ),
    )
    made_up = maker.cases(shapes, max(FEWEST_STEPS, sample_count(model, values)))
    own = _own_cases(maker, replace(sources, recording=None), first, facts.batch)[1] if sources.with_samples else []
    steps = [case.inputs for case in (*own, *made_up)]
    resets = resets_for(facts.state, steps)
    outputs = stepped(Stepper(signature, maker.evaluate), steps, resets)
    cases = [replace(case, outputs=found) for case, found in zip((*own, *made_up), outputs, strict=True)]
    if any(array.shape != cases[0].outputs[name].shape for case in cases for name, array in case.outputs.items()):
        raise InputError(
            "An output changes its size from step to step, so a self-test cannot hold a sequence of it.",
            "Cut the network to outputs of one size, or tie that output as a cache without showing it.",
        )
    inputs, expected = _stacked(steps), _stacked([case.outputs for case in cases])
    limits = _limits(model, cases, expected, facts, facts.batch if signature.is_batched else None, resets)
    not_checked = why_not_checked(model, expected, limits)
    return _Chosen(cases, [], own, facts.batch, inputs, expected, limits, not_checked, resets)


def reference_for(model: ir.Model) -> Callable[[Arrays], Arrays]:
    """ONNX Runtime has few kernels for bf16 and double. Where it lacks one, the same weights run in fp32."""
    rare = {value.dtype for node in model.graph for value in node.outputs} & {ir.DataType.BFLOAT16, ir.DataType.DOUBLE}
    if rare:
        with suppress(CannotEvaluate):  # Some kernels refuse their type only when they run.
            (reference := Reference(model)).run(signature_of(model).for_steps.synthetic_inputs(1))
            return reference.run
        model = model.clone()
    for dtype in sorted(filter(None, rare)):
        retype_all(model, dtype, ir.DataType.FLOAT)
    return Reference(model).run


def _image_input(signature: Signature, facts: EngineFacts) -> ImageInput | None:
    image = ImageInput.of(signature, facts.preprocessing) if facts.preprocessing else None
    with suppress(InputError):
        if image is not None:
            image.check_preprocessing()
            return image
    return None


def _some_rows(sources: VectorSources, signature: Signature) -> Arrays | None:
    """From all over the data, which may be in order of time or of class."""
    values = max(1, sum(prod(signature.sample_shape(tensor)) for tensor in signature.inputs))
    samples, most = sources.samples, max(1, min(_SAMPLES_FOR_STATISTICS, MOST_VALUES // values))
    if isinstance(samples, RandomSamples):
        recorded = sources.recording.inputs if sources.recording else {}
        return rows_at({name: array[:most] for name, array in recorded.items()}, signature) if recorded else None
    places = np.linspace(0, samples.count - 1, min(most, samples.count)).round().astype(int).tolist()
    rows = [rows_at(samples.read(place, place + 1), signature) for place in places]
    return {name: np.concatenate([row[name] for row in rows]) for name in rows[0]}


def _made_up_cases(maker: CaseMaker, signature: Signature, batch: int, any_length: bool) -> tuple[list[Case], int]:
    """Also gives the size of their first axis. That is less than the batch where few samples are run."""

    def at(rows: int, count: int) -> list[Case]:
        return maker.cases({tensor.name: tensor.sized(rows) for tensor in signature.inputs}, count)

    def values_of(case: Case) -> int:
        return max(1, *(sum(array.size for array in side.values()) for side in (case.inputs, case.outputs)))

    if not signature.is_batched:
        if any_length:
            with suppress(CannotEvaluate):  # Another input may fix the length.
                length = batch + TIME_STEPS
                return at(length, sample_count(maker.model, values_of(at(length, 1)[0]))), batch
        return at(batch, sample_count(maker.model, values_of(at(batch, 1)[0]))), batch
    rows = signature.fixed_batch or min(batch, 2)
    first = at(rows, 1)[0]
    samples = sample_count(maker.model, max(1, values_of(first) // rows))
    has_rows = all(array.shape[:1] == (rows,) for array in first.outputs.values())
    rows = min(batch, max(samples, 2)) if signature.fixed_batch is None and has_rows else batch
    return at(rows, ceil(samples / rows)), rows


def _own_cases(
    maker: CaseMaker, sources: VectorSources, like: Case, rows: int
) -> tuple[list[tuple[Case, Arrays]], list[Case]]:
    """The recorded ones with their recorded outputs, and the first of the data. Their shapes are those of `like`."""
    signature, samples, recording = signature_of(maker.model), sources.samples, sources.recording
    most = max(1, min(_MOST_OWN_CASES, MOST_VALUES // max(1, sum(array.size for array in like.inputs.values()))))
    stride = rows if signature.is_batched else 1

    def case_of(chunk: Arrays) -> Case:
        batch = signature.one_batch(rows_at(chunk, signature.for_steps), rows)
        # A single time step is repeated to fill a sequence.
        inputs = {name: np.resize(batch[name], array.shape) for name, array in like.inputs.items()}
        return Case(inputs, maker.evaluate(inputs))

    def cut(arrays: Arrays, start: int) -> Arrays:
        return {name: array[start : start + stride] for name, array in arrays.items()}

    recorded = []
    for start in range(0, recording.count, stride)[:most] if recording else ():
        assert recording is not None
        case, known = case_of(cut(recording.inputs, start)), signature.one_batch(cut(recording.outputs, start), rows)
        recorded.append((case, {name: array for name, array in known.items() if array.size == case.outputs[name].size}))
    starts = () if isinstance(samples, RandomSamples) else range(0, samples.count, stride)[:most]
    return recorded, [case_of(samples.alike(start, stride)) for start in starts]


def _limits(
    model: ir.Model,
    cases: list[Case],
    expected: Arrays,
    facts: EngineFacts,
    rows: int | None,
    resets: Sequence[int] = (),
) -> dict[str, Tolerances]:
    hardware = Hardware(target_named(facts.target).device_kind.is_gpu, facts.precision == "tf32")
    drawn = random_outputs(model)
    if drawn == set(expected):
        return {name: uncompared(array) for name, array in expected.items()}
    found = deviations(model, [case.inputs for case in cases], [case.outputs for case in cases], hardware, resets)
    return {
        name: uncompared(array)
        if name in drawn
        else tolerances_of(array, found[name], has_rows=array.shape[1:2] == (rows,))
        for name, array in expected.items()
    }


def _expect_recorded(expected: Array, limits: Tolerances, case: int, recorded: Array) -> None:
    """Puts them in place of the reference's outputs. An engine may then also differ by as much as those two do."""
    recorded = recorded.reshape(expected.shape).astype(expected.dtype)
    apart = np.nan_to_num(np.abs(recorded.astype(float) - expected), nan=0, posinf=0)
    # Their distance then takes no more of what is allowed than rounding typically does.
    limits.allowed[case] += apart / np.minimum(limits.typical[0], 1)
    expected[...] = recorded


def _stacked(cases: list[Arrays]) -> Arrays:
    return {name: np.stack([case[name] for case in cases]) for name in cases[0]}


def _save(path: Path, array: Array, name: str) -> None:
    if array.dtype.kind not in "biuf":
        raise InputError(f"'{name}' is not a tensor of numbers, which a bundle needs.")
    np.save(path, np.ascontiguousarray(array))
