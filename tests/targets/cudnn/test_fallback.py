"""A quantized engine that is slower than fp16 gives way to it."""

import pytest

from tests.targets.cudnn.helpers import Log
from tests.targets.cudnn.networks import NETWORKS, calibration_of
from workbench.network.importers.onnx_file import read_onnx
from workbench.network.passes.simplify import simplify
from workbench.targets.cudnn.backend import CudnnBackend
from workbench.targets.cudnn.spec import TARGET
from workbench.targets.fallback import build_no_slower_than_fp16
from workbench.targets.spec import BuildOutcome


def build(folder, pins=None, plain=False, **options):
    model, log = NETWORKS["wide_dense"](), Log()
    spec = TARGET.engine_spec("int8", 8, "cuda:0", **options).changed(plain=plain)
    outcome, report = build_no_slower_than_fp16(
        simplify(model), TARGET, spec, folder, log, calibration_of(model), pins or {}
    )
    is_quantized = any(node.op_type == "QuantizeLinear" for node in read_onnx(folder / "model.onnx").graph)
    assert is_quantized == bool(report.int8_layers) == outcome.ran_in.startswith("int8")
    assert list(folder.parent.iterdir()) == [folder]
    return outcome, log


@pytest.mark.parametrize(
    ("milliseconds", "choices", "kept"),
    [
        ([3.0, 2.0], {}, "fp16"),
        ([2.0, 3.0], {}, "int8"),
        ([2.02, 2.0], {}, "int8"),
        ([3.0, 2.0], {"plain": True}, "int8"),
        ([3.0, 2.0], {"autotune": False}, "int8"),
        ([3.0, 2.0], {"pins": {"dense": "int8"}}, "int8"),
    ],
)
def test_the_faster_is_kept_unless_the_user_insists(milliseconds, choices, kept, tmp_path, monkeypatch):
    def built_on_a_gpu(self, model, spec, folder, reporter):
        (folder / spec.precision).touch()
        return BuildOutcome(ran_on="GPU", ran_in=spec.precision, size_bytes=1)

    monkeypatch.setattr(CudnnBackend, "build", built_on_a_gpu)
    monkeypatch.setattr(CudnnBackend, "time_in_turns", lambda *_: milliseconds)
    outcome, _ = build(tmp_path / "engine", **choices)
    assert outcome.ran_in == kept and {path.name for path in (tmp_path / "engine").iterdir()} == {"model.onnx", kept}
    assert any("so this engine is in fp16" in note for note in outcome.notes) == (kept == "fp16")


@pytest.mark.gpu
def test_both_are_timed_on_a_gpu(tmp_path):
    outcome, log = build(tmp_path / "engine")
    assert any(line.startswith("A run took") for line in log.lines)
    with CudnnBackend().open(tmp_path / "engine", TARGET.engine_spec("int8", 8, "cuda:0")) as runner:
        assert ("\tint8 " in runner.engine.tuning) == outcome.ran_in.startswith("int8")
