"""Building engines in the test's own process, and the networks that the tests of all targets share."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tests.support import network
from workbench.bundle.export import write_folder
from workbench.bundle.manifest import EngineFacts
from workbench.bundle.postprocessing import Postprocessing
from workbench.bundle.vectors import VectorSources
from workbench.data.samples import RandomSamples
from workbench.jobs.reporter import Reporter
from workbench.measure.accuracy import Evaluation
from workbench.measure.judging import Judging
from workbench.network.graph import signature_of
from workbench.network.passes.simplify import simplify
from workbench.precision.calibration.calibrate import calibrate
from workbench.precision.formats import QUANTIZED
from workbench.precision.settings import Calibration
from workbench.targets.backend import load_backend
from workbench.targets.build import build_engine
from workbench.targets.engine_spec import EngineSpec


def residual_cnn(folder, size="8,8"):
    generator = np.random.default_rng(0)
    shapes = {"w0": (16, 3, 3, 3), "w1": (16, 16, 3, 3), "w2": (16, 16, 3, 3), "w3": (16, 16), "w4": (16, 4)}
    weights = {name: generator.normal(size=shape) / np.prod(shape[1:]) ** 0.5 for name, shape in shapes.items()}
    weights |= {f"b{index}": generator.normal(size=16) / 10 for index in range(3)}
    text = f"""g(float[N,3,{size}] image) => (float[N,4] scores) {{
        [stem] a = Conv<pads=[1,1,1,1]>(image, w0, b0)  [stem_act] b = Relu(a)
        [first] c = Conv<pads=[1,1,1,1]>(b, w1, b1)  [first_act] d = Relu(c)
        [second] e = Conv<pads=[1,1,1,1]>(d, w2, b2)  [join] f = Add(e, b)  [join_act] h = Relu(f)
        [pool] i = GlobalAveragePool(h)  [flat] j = Flatten(i)
        [hidden] k = Gemm(j, w3)  [hidden_act] l = Relu(k)  [head] scores = Gemm(l, w4)
    }}"""
    return network(folder, text, weights)


@dataclass
class Built:
    target: object
    model: object
    spec: EngineSpec
    folder: Path
    outcome: object

    def open(self):
        return load_backend(self.target).open(self.folder, self.spec)

    def export(self, bundle, names=(), judging=None, samples=None, with_samples=False, **changes):
        """`changes` are to the facts that the project would give."""
        signature, spec = signature_of(self.model), self.spec
        sized = signature.at_batch(spec.batch)
        facts = EngineFacts(
            **dict.fromkeys(("name", "source", "source_sha256"), "test"),
            **dict.fromkeys(("preprocessing", "recorded", "accuracy", "latency")),
            **{"edits": (), "warnings": (), "inputs": sized.inputs, "outputs": sized.outputs},
            target=self.target.name,
            precision=spec.precision,
            batch=spec.batch,
            options=spec.options,
            ran_on=self.outcome.ran_on,
            ran_in=self.outcome.ran_in,
            batched=signature.is_batched,
            state=sized.state,
        )
        sources = VectorSources(samples or RandomSamples(signature, 4), None, with_samples)
        interpreter = Postprocessing(self.model, Evaluation(sources.samples, "random", judging or Judging()), names)
        return write_folder(facts.changed(**changes), self.folder, spec, sources, bundle, Reporter(), interpreter)


def build(model, target, folder, precision="fp32", batch=1, reporter=None, device=None, samples=None, **options):
    """With a Preprocessing as the option `bytes_by`, the engine takes bytes."""
    steps = options.pop("bytes_by", None)
    calibration = None
    if precision in QUANTIZED:
        ranges = calibrate(model, samples or RandomSamples(signature_of(model), 32), Reporter())
        calibration = Calibration(ranges=ranges, method="minmax")
    spec = target.engine_spec(precision, batch, device or "", **options).changed(byte_input=steps is not None)
    outcome, _ = build_engine(simplify(model), target, spec, folder, reporter or Reporter(), calibration, None, steps)
    return Built(target, model, spec, folder, outcome)
