"""The cases that are tried where rounding would hide a fault of a quantized network."""

import numpy as np
import onnx
from onnx import numpy_helper

from tests.bundle.helpers import FAILED, PASSED, redo_hashes, self_test
from tests.network.importers.tflite.files import classifier
from tests.support import real_file
from tests.targets.engines import build
from workbench.bundle.cases import CaseMaker
from workbench.bundle.extreme_cases import makers_for_quantized
from workbench.network.importers.tflite.reader import read_tflite
from workbench.network.reference.evaluator import Reference
from workbench.targets.registry import target_named


def maker_for(model):
    return CaseMaker(model, Reference(model).run, None, None)


def test_each_output_spans_at_least_what_it_did_with_as_many_cases(tmp_path):
    def spans(maker):
        cases = maker.cases({"image": (1, 8, 8, 3)}, 12)
        assert len(cases) == 12
        return np.ptp([next(iter(case.outputs.values())) for case in cases], axis=0)

    assert not list(makers_for_quantized(maker_for(read_tflite(classifier().write(tmp_path)))))
    usual = maker_for(read_tflite(classifier("int8").write(tmp_path)))
    before, after = spans(usual), spans(next(makers_for_quantized(usual)))
    assert (after >= before).all() and after.sum() > before.sum()


def test_a_real_keyword_spotter_passes_and_fails_with_other_weights(tmp_path):
    model, bundle = read_tflite(real_file("frameworks/tiny_keywords_int8.tflite")), tmp_path / "bundle"
    assert not build(model, target_named("ort-cpu"), tmp_path / "engine").export(bundle).self_test.not_checked
    assert self_test(bundle)[-1] == PASSED
    stored = onnx.load(bundle / "model.onnx")
    tensor = next(each for each in stored.graph.initializer if tuple(each.dims) == (64, 64, 1, 1))
    weights = numpy_helper.to_array(tensor)
    changed = (weights + np.random.default_rng(0).normal(0, 4, weights.shape)).round()
    limits = np.iinfo(weights.dtype)
    tensor.CopyFrom(numpy_helper.from_array(changed.clip(limits.min, limits.max).astype(weights.dtype), tensor.name))
    onnx.save(stored, bundle / "model.onnx")
    redo_hashes(bundle)
    assert self_test(bundle)[-1] == FAILED
