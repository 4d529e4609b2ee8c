import shutil

import numpy as np
import pytest

from tests.compiler.networks import assert_close, example_of
from tests.support import list_files
from tests.targets.cudnn.networks import as_written, assert_same_but_for_ties, calibration_of
from workbench.bundle.draft import FILES
from workbench.bundle.unused import remove_unreached
from workbench.jobs.reporter import Reporter
from workbench.network.importers.onnx_file import read_onnx
from workbench.network.passes.simplify import simplify
from workbench.precision.formats import FORMATS, QUANTIZED, any_quantized
from workbench.targets.build import build_engine
from workbench.targets.cudnn.backend import CudnnBackend
from workbench.targets.cudnn.spec import TARGET, parse_capability

TOLERANCES = {"fp32": 1e-5, "tf32": 5e-3, "fp16": 5e-3, "bf16": 4e-2, "fp64": 1e-5}
_MACHINE = CudnnBackend().probe()
needs_nvcc = pytest.mark.skipif(not _MACHINE.can_build, reason=_MACHINE.missing)
needs_no_gpu = pytest.mark.skipif(bool(_MACHINE.devices), reason="this is about a machine with no GPU")


class Log(Reporter):
    def __init__(self):
        self.lines, self.steps = [], []

    def log(self, line):
        self.lines.append(line)

    def progress(self, message, done=0, total=0):
        self.steps.append(message)


class Built:
    """An engine in `folder`."""

    def __init__(self, model, folder, precision="fp32", batch=1, device="cuda:0", pins=None, **options):
        self.folder, self.log = folder, Log()
        self.spec = TARGET.engine_spec(precision, batch, device, **options)
        calibration = calibration_of(model) if any_quantized([precision, *(pins or {}).values()]) else None
        self.outcome, _ = build_engine(simplify(model), TARGET, self.spec, folder, self.log, calibration, pins)

    def open(self):
        return CudnnBackend().open(self.folder, self.spec)

    def export(self, bundle, examples, tolerance):
        """`examples` are pairs of inputs and outputs."""
        (bundle / "vectors").mkdir(parents=True)
        for side, cases in zip(("input", "output"), zip(*examples, strict=True), strict=True):
            for index, name in enumerate(cases[0]):
                np.save(bundle / "vectors" / f"{side}_{index}.npy", np.stack([case[name] for case in cases]))
        for index in range(len(examples[0][1])):
            outputs = np.load(bundle / "vectors" / f"output_{index}.npy")
            allowed = np.full(outputs.shape, tolerance * np.abs(outputs).max(), np.float32)
            np.save(bundle / "vectors" / f"allowed_{index}.npy", allowed)
            np.save(bundle / "vectors" / f"typical_{index}.npy", np.ones([1] * outputs.ndim, np.float32))
        CudnnBackend().add_to_bundle(self.folder, self.spec, bundle, 1)
        shutil.copyfile(FILES / "run.py", bundle / "run.py")
        remove_unreached(bundle, ())
        list_files(bundle)


def check_against_onnx_runtime(model, folder, precision, batch, **options):
    skip_below("{}.{}".format(*FORMATS[precision].min_capability))
    built = Built(model, folder, precision, batch, **options)
    assert built.outcome.ran_on
    # Tuning would pass over a wrong kernel of ours, and hide it.
    assert not [line for line in built.log.lines if "not accurate" in line and "cudnn" not in line]
    assert not [line for line in built.log.lines if "warning" in line]
    with built.open() as runner:
        for seed in range(2):
            inputs, expected = example_of(model, batch, seed)
            if precision in QUANTIZED:
                assert_same_but_for_ties(
                    runner.run(inputs), as_written(read_onnx(folder / "model.onnx"), inputs), precision
                )
            else:
                assert_close(runner.run(inputs), expected, TOLERANCES[precision])
    return built


def with_kernel(built, kinds, kernel):
    """Opens an engine with `kernel` in place of the tuned one, for the shapes that name one of `kinds`."""
    file = built.folder / "tuning.txt"
    lines = [line.split("\t") for line in file.read_text().splitlines()]
    changed = [
        [machine, shape, kernel, ""] if set(kinds) & set(shape.split()) else [machine, shape, *rest]
        for machine, shape, *rest in lines
    ]
    file.write_text("".join("\t".join(line) + "\n" for line in changed))
    runner = built.open()
    assert f"\t{kernel}\t" in runner.engine.tuning
    return runner


def skip_below(capability):
    if _MACHINE.devices[0].capability < parse_capability(capability):
        pytest.skip(f"needs compute capability {capability}")
