import numpy as np
import pytest

from tests.support import network
from workbench.network.graph import source_layers
from workbench.network.passes.simplify import simplify
from workbench.network.reference.evaluator import Reference

RANDOM = np.random.default_rng(0)
STATISTICS = {name: RANDOM.uniform(0.5, 2, 4) for name in "sbmv"}


@pytest.mark.parametrize(
    ("shape", "layer", "weights"),
    [
        ((2, 3, 5, 5), "Conv(x, w)", (4, 3, 3, 3)),
        ((2, 4, 5, 5), "Conv<group=2>(x, w, c)", (4, 2, 1, 1)),
        ((2, 4), "Gemm(x, w, c)", (4, 4)),
        ((2, 3), "Gemm<transB=1, alpha=2.0>(x, w, c)", (4, 3)),
    ],
)
def test_batch_normalization_folds_into_the_layer_before(tmp_path, shape, layer, weights):
    sizes, rank = ",".join(map(str, shape)), ",".join("?" * len(shape))
    text = (
        f"g (float[{sizes}] x) => (float[{rank}] y) {{ [main] h = {layer} [norm] y = BatchNormalization(h,s,b,m,v) }}"
    )
    model = network(tmp_path, text, {"w": RANDOM.normal(size=weights), "c": RANDOM.normal(size=4), **STATISTICS})
    simple, inputs = simplify(model), {"x": RANDOM.normal(size=shape).astype(np.float32)}
    assert [source_layers(node) for node in simple.graph] == [("main", "norm")]
    np.testing.assert_allclose(Reference(simple).run(inputs)["y"], Reference(model).run(inputs)["y"], 1e-5, 1e-5)
    assert len(model.graph) == 2


def test_normalization_stays_when_its_input_is_also_an_output(tmp_path):
    text = "g (float[2,4] x) => (float[2,4] h, float[2,4] y) { h = Gemm(x, w) y = BatchNormalization(h,s,b,m,v) }"
    simple = simplify(network(tmp_path, text, {"w": np.eye(4), **STATISTICS}))
    assert [node.op_type for node in simple.graph] == ["Gemm", "BatchNormalization"]
