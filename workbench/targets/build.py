"""From a simplified network to a target's engine."""

from collections.abc import Mapping
from pathlib import Path

import onnx_ir as ir

from workbench.base.errors import WorkbenchError
from workbench.jobs.reporter import Reporter
from workbench.network.graph import signature_of
from workbench.network.passes.simplify import fold_at_batch, passes_left_out
from workbench.network.serialization import write_onnx
from workbench.network.shapes.inference import sized_outputs
from workbench.precision.formats import FORMATS, Precision
from workbench.precision.pipeline import Mix, write_mix
from workbench.precision.settings import Calibration, ConversionReport, notes_on
from workbench.targets.backend import MODEL_FILE, load_backend
from workbench.targets.engine_spec import EngineSpec
from workbench.targets.legalization import legalize_quantization
from workbench.targets.spec import BuildOutcome, Target


def build_engine(
    model: ir.Model,
    target: Target,
    spec: EngineSpec,
    folder: Path,
    reporter: Reporter,
    calibration: Calibration | None = None,
    pins: Mapping[str, Precision] | None = None,
) -> tuple[BuildOutcome, ConversionReport]:
    """Write the network in its precision, and the engine built from that, into `folder`.

    `model` is a simplified copy, which is rewritten in place.
    """
    signature = signature_of(model)
    mix = Mix(spec.precision, pins or {}, target.scheme, calibration, plain=spec.plain)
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
    write_onnx(model, folder / MODEL_FILE)

    model = fold_at_batch(model, spec.batch)
    outputs = sized_outputs(signature.at_batch(spec.batch).outputs, model)
    outcome = load_backend(target).build(model, spec, folder, reporter)
    notes = (*passes_left_out(model), *notes_on(written.kept), *outcome.notes)
    return outcome.changed(notes=notes, outputs=outputs), written
