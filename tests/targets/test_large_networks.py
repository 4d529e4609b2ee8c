import numpy as np
import onnx

from tests.support import write_network
from workbench.jobs.reporter import Reporter
from workbench.network.importers.onnx_file import read_onnx
from workbench.network.passes.simplify import simplify
from workbench.network.reference.evaluator import Reference
from workbench.targets.build import build_engine
from workbench.targets.ort_cpu.spec import TARGET


def test_weights_too_large_for_one_file_stay_beside_it(tmp_path, monkeypatch):
    """The real limit is 2 GB, which `tests/benchmarks/large_network.py` crosses."""
    monkeypatch.setattr("workbench.network.serialization.PROTOBUF_LIMIT", 1000)
    path = write_network(
        tmp_path / "n.onnx", "g (float[N,64] x) => (float[N,64] y) { y = MatMul(x, w) }", {"w": 2 * np.eye(64)}
    )
    outcome, _ = build_engine(
        simplify(read_onnx(path)),
        TARGET,
        TARGET.engine_spec("fp32"),
        tmp_path / "e",
        Reporter(),
    )
    built = tmp_path / "e" / "model.onnx"
    assert built.stat().st_size < 1000 < outcome.size_bytes
    onnx.checker.check_model(built)
    assert Reference(read_onnx(built)).run({"x": np.ones((1, 64), np.float32)})["y"].tolist() == [[2] * 64]
