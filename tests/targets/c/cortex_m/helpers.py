import numpy as np

from tests.compiler.networks import Net
from tests.samples import HeldSamples
from tests.targets.c.helpers import STRICT, need, run
from workbench.jobs.reporter import Reporter
from workbench.network.importers.onnx_file import read_onnx
from workbench.network.passes.simplify import simplify
from workbench.network.reference.evaluator import Reference
from workbench.precision.calibration.calibrate import calibrate
from workbench.precision.settings import Calibration
from workbench.targets.backend import MODEL_FILE
from workbench.targets.build import build_engine
from workbench.targets.c.backend import CBackend
from workbench.targets.c.cortex_m.cores import CORES
from workbench.targets.c.spec import TARGET
from workbench.targets.registry import target_of

INTEGER_ONLY = "It is integer-only: no step uses floats."


def need_tools():
    need("arm-none-eabi-gcc", "qemu-system-arm")


class OnBoard:
    """An engine in `folder`, as the workbench builds it."""

    def __init__(self, model, folder, core, precision="fp32", batch=1, samples=None, plain=False, **options):
        need_tools()
        self.folder, self.core = folder, CORES[core]
        self.spec = TARGET.engine_spec(precision, batch, instructions=core, **options).changed(plain=plain)
        calibration = None
        if samples:
            calibration = Calibration(ranges=calibrate(model, HeldSamples(samples), Reporter()), method="minmax")
        self.outcome, _ = build_engine(
            simplify(model), target_of(self.spec), self.spec, folder, Reporter(), calibration
        )

    def open(self):
        return CBackend().open(self.folder, self.spec)

    def run(self, inputs):
        with self.open() as runner:
            return runner.run(inputs)

    def expected(self, inputs):
        """From the network in its precision."""
        return Reference(read_onnx(self.folder / MODEL_FILE)).run(inputs)

    def outside_calls(self, *flags):
        """The functions of other libraries that it calls. It has to compile with no warning."""
        run(
            "arm-none-eabi-gcc",
            *self.core.flags,
            *flags,
            "-std=c99",
            "-O2",
            *STRICT,
            "-c",
            "network.c",
            cwd=self.folder,
        )
        return {
            line.split()[-1] for line in run("arm-none-eabi-nm", "-u", "network.o", cwd=self.folder).stdout.splitlines()
        }


class QuantizedNet(Net):
    """A network as a converter writes it, with every tensor in int8. `steps` has the scale of each output."""

    def __init__(self, seed=0):
        super().__init__(seed, opset=19)
        self.steps, self._results = {}, []

    def rounded(self, x, scale, zero=0):
        parameters = np.float32(scale), np.int8(zero)
        return self.DequantizeLinear(self.QuantizeLinear(x, *parameters), *parameters)

    def given(self, *shape, scale=0.0213, zero=-7):
        return self.rounded(self.input(self.tensor_name("x"), list(shape)), scale, zero)

    def weighted(self, op, x, shape, input_scale=0.0213, **attributes):
        scales = np.float32(self.random.uniform(0.5, 1.5, shape[0]) / 74 / np.sqrt(np.prod(shape[1:])))
        weights = self.random.integers(-128, 128, shape, np.int8)
        bias = np.rint(self.normal(shape[0]) / 2 / scales / input_scale).astype(np.int32)
        operands = (weights, scales), (bias, scales * np.float32(input_scale))
        return getattr(self, op)(x, *(self.DequantizeLinear(*each, axis=0) for each in operands), **attributes)

    def gives(self, x, scale=0.0317, zero=11):
        self._results.append(result := self.rounded(x, scale, zero))
        self.steps[result.name] = scale

    def done(self):
        return self.finish(*self._results)


def assert_within_a_step(actual, expected, steps, share=0.01):
    for name, step in steps.items():
        distances = np.rint(np.abs(actual[name] - expected[name]) / step)
        assert len(np.unique(expected[name])) > 1, name
        assert distances.max() <= 1, name
        assert distances.sum() <= max(2, share * distances.size), name
