"""From a simplified network to a target's engine."""

from collections.abc import Mapping
from pathlib import Path

import onnx_ir as ir

from workbench.base.errors import WorkbenchError
from workbench.data.byte_input import ByteInput
from workbench.data.preprocessing import Preprocessing
from workbench.jobs.reporter import Reporter
from workbench.network.graph import signature_of
from workbench.network.passes.simplify import fold_at_batch, passes_left_out
from workbench.network.reference.equivalence import checked_samples, checking_on
from workbench.network.serialization import write_onnx
from workbench.network.shapes.inference import sized_outputs
from workbench.precision.formats import FORMATS, Precision
from workbench.precision.pipeline import Mix, write_mix
from workbench.precision.settings import Calibration, ConversionReport, notes_on
from workbench.targets.backend import MODEL_FILE, LayersRefused, load_backend
from workbench.targets.byte_input import take_bytes, write_byte_input
from workbench.targets.engine_spec import EngineSpec
from workbench.targets.legalization import legalize_quantization
from workbench.targets.sizes import check_batch, notes_on_ranges, unsized_inputs
from workbench.targets.spec import BuildOutcome, Target


def build_engine(
    model: ir.Model,
    target: Target,
    spec: EngineSpec,
    folder: Path,
    reporter: Reporter,
    calibration: Calibration | None = None,
    pins: Mapping[str, Precision] | None = None,
    preprocessing: Preprocessing | None = None,
) -> tuple[BuildOutcome, ConversionReport]:
    """Write the network in its precision, and the engine built from that, into `folder`.

    `model` is a simplified copy, which is rewritten in place. An engine that takes bytes needs the `preprocessing`.
    """
    signature, target = signature_of(model), target.adapted(target, spec.options)
    if unsized := unsized_inputs(signature.inputs, target, signature.state):
        raise LayersRefused(f"The {target.name} target", unsized)
    check_batch(signature, spec.batch)
    mix = Mix(
        spec.precision, pins or {}, target.scheme, calibration, plain=spec.plain, has_finite_inputs=spec.byte_input
    )
    if FORMATS[mix.precision].bytes != 4:
        reporter.progress(f"Converting to {mix.precision}")
    written = write_mix(model, mix)
    if FORMATS[mix.precision].is_quantized and not written.work:
        raise WorkbenchError(
            f"The network has no float convolution or dense layer that could run in {mix.precision}.",
            "Build it in another precision.",
        )
    legalize_quantization(model, target)
    folder.mkdir(parents=True, exist_ok=True)
    samples = checked_samples()
    if spec.byte_input:
        assert preprocessing is not None
        byte_input = ByteInput.of(signature, preprocessing)
        take_bytes(model, byte_input, by_rows=not (target.device_kind.is_gpu or target.is_emulated))
        write_byte_input(folder, byte_input)
        samples = samples and byte_input.as_bytes(byte_input.rounded(samples))
    write_onnx(model, folder / MODEL_FILE)

    with checking_on(samples):
        model = fold_at_batch(model, spec.batch)
        outputs = sized_outputs(signature.at_batch(spec.batch).outputs, model)
        outcome = load_backend(target).build(model, spec, folder, reporter)
    notes = (*notes_on_ranges(signature), *passes_left_out(model), *notes_on(written.kept), *outcome.notes)
    return outcome.changed(notes=notes, outputs=outputs), written
