import json
import struct

import matio
import numpy as np
import pandas
import pytest

from tests.precision.helpers import calibrated, quality
from tests.support import FIXTURES, network
from workbench import InputError
from workbench.network.passes.simplify import simplify
from workbench.precision.calibration.calibrate import describe
from workbench.precision.calibration.file import read_calibration
from workbench.precision.calibration.importing import import_calibration
from workbench.precision.calibration.matlab_table import read_table, write_table
from workbench.precision.pipeline import Mix, write_mix
from workbench.targets.ort_cpu.spec import TARGET

RANDOM = np.random.default_rng(0)
TEXT = """g (float[N,2,4,4] x) => (float[N,3] y) {
    [conv] c = Conv(x, w, b) [norm] n = BatchNormalization(c, two, zero, zero, one) [relu] r = Relu(n)
    [flat] f = Flatten(r) [fc] y = Gemm(f, d) }"""
WEIGHTS = {"w": RANDOM.normal(size=(2, 2, 1, 1)), "b": [0.5, -1], "d": RANDOM.normal(size=(32, 3))}
WEIGHTS |= {"two": [2.0, 2], "zero": [0.0, 0], "one": [1.0, 1]}
X = RANDOM.normal(size=(32, 2, 4, 4))
COLUMNS = ["Optimized Layer Name", "Network Layer Name", "Learnables / Activations", "MinValue", "MaxValue"]


@pytest.fixture
def model(tmp_path):
    return network(tmp_path, TEXT, WEIGHTS)


@pytest.fixture
def calibration(model):
    return describe(model, calibrated(model, X).ranges, samples=len(X), preprocessing=None)


def save(path, calibration):
    write_table(path, calibration) if path.suffix == ".mat" else path.write_bytes(calibration.as_json())
    return path


def matlab_file(path, gain=2):
    """As MATLAB lists a network: a layer that is folded into another goes by the later one's name."""
    w = WEIGHTS["w"] * gain
    rows = [
        ("conv_Weights", "norm", "Weights", w.min(), w.max()),
        ("conv_Bias", "norm", "Bias", -2, 1),
        ("x", "x", "Activations", -4, 4),
        ("conv", "norm", "Activations", -9, 7),
        ("fc", "fc", "Activations", -50, 50),
    ]
    matio.save_to_mat(str(path), {"calResults": pandas.DataFrame(rows, columns=COLUMNS)})
    return path


def int8_quality(model, calibration):
    copy = simplify(model)
    assert write_mix(copy, Mix("int8", {}, TARGET.scheme, calibration)).int8_layers == ("conv", "fc")
    return quality(copy, model, X)


@pytest.mark.parametrize("name", ["c.json", "c.mat"])
def test_a_saved_file_comes_back_whole(tmp_path, model, calibration, name):
    assert import_calibration(model, save(tmp_path / name, calibration)) == (calibration, [])


def test_the_table_has_matlabs_columns_and_an_edit_to_it_counts(tmp_path, model, calibration):
    variables = matio.load_from_mat(str(save(tmp_path / "c.mat", calibration)))
    table = variables["calResults"]
    assert list(table) == COLUMNS
    assert table.iloc[1].tolist() == ["conv_Bias", "conv", "Bias", pytest.approx(-2, 1e-4), pytest.approx(1, 1e-4)]
    table.loc[table[COLUMNS[0]] == "x", ["MinValue", "MaxValue"]] = [-1.0, 1.0]
    matio.save_to_mat(str(tmp_path / "edited.mat"), variables)
    ranges = import_calibration(model, tmp_path / "edited.mat")[0].ranges
    assert (ranges[0].limits["mse"], ranges[1:]) == ((-1, 1), calibration.ranges[1:])


@pytest.mark.parametrize("name", ["c.json", "c.mat"])
def test_a_file_for_another_network_is_refused_with_what_differs(tmp_path, calibration, name):
    path, nudged = save(tmp_path / name, calibration), WEIGHTS["d"].copy()
    nudged[3, 1] += 1e-3
    with pytest.raises(InputError, match=r"another network:\n  Other weights in fc\.\n\w"):
        import_calibration(network(tmp_path, TEXT, WEIGHTS | {"d": nudged}), path)
    with pytest.raises(InputError, match=r"Another operator in relu.\n.*in the file: dense.\n.*in the network: fc"):
        import_calibration(network(tmp_path, TEXT.replace("Relu", "Tanh").replace("[fc]", "[dense]"), WEIGHTS), path)


def test_matlabs_own_table_is_matched_by_layer_and_checked_by_its_weights(tmp_path, model):
    found, _ = import_calibration(model, matlab_file(tmp_path / "m.mat"))
    assert {item.tensor: item.limits["mse"] for item in found.ranges if item.tensor in "nrf"} == {
        "n": (-9, 7),
        "r": (0, 7),
        "f": (0, 7),
    }
    assert int8_quality(model, found) > 20
    with pytest.raises(InputError, match=r"Other weights in conv_Weights \("):
        import_calibration(model, matlab_file(tmp_path / "m.mat", gain=2.1))


def test_tensorrts_cache_is_imported(tmp_path, model):
    magnitudes = {"x": 4, "n": 9, "r": 7, "y": 50, "(Unnamed Layer* 3) [Constant]_output": 1, "old:0": 2}
    lines = [f"{name}: {struct.pack('>f', top / 127).hex()}" for name, top in magnitudes.items()]
    (path := tmp_path / "calibration.cache").write_text("\r\n".join(["TRT-8601-EntropyCalibration2", *lines, ""]))
    found, warnings = import_calibration(model, path)
    np.testing.assert_allclose(
        [item.limits["mse"] for item in found.ranges[:4]], [(-4, 4), (-9, 9), (0, 7), (0, 7)], 1e-6
    )
    assert int8_quality(model, found) > 20
    assert ("holds no weights" in warnings[0], warnings[1].endswith("does not have: old:0.")) == (True, True)
    path.write_text("TRT-8601-EntropyCalibration2\ninput: 3c010204\n")
    with pytest.raises(InputError, match=r"comes out of conv, fc.\n  Not in the network: input"):
        import_calibration(model, path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text[:200], "not valid JSON"),
        (lambda text: "{}", "some other kind of JSON"),
        (lambda text: json.dumps(json.loads(text) | {"format_version": 3}), "newer Network Workbench"),
        (
            lambda text: text.replace('"mse": [', '"mse": [NaN, 1], "x": [', 1),
            r"calibration result file: ranges\.0\.limits",
        ),
        (lambda text: "TRT-1-X\nx: 7f800000", "Line 2 .* finite scale"),
        (lambda text: "layer,low,high", "not a calibration result file"),
    ],
)
def test_a_damaged_file_is_refused(tmp_path, model, calibration, change, message):
    (tmp_path / "c.json").write_text(change(calibration.as_json().decode()))
    with pytest.raises(InputError, match=message):
        import_calibration(model, tmp_path / "c.json")


def test_the_first_format_still_loads():
    stored = read_calibration(FIXTURES / "calibration_v1.json")
    as_it_was = json.loads((FIXTURES / "calibration_v1.json").read_bytes())
    assert json.loads(stored.as_json()) == as_it_was | {"format_version": 2, "kept": []}
    assert (read_table(FIXTURES / "calibration_v1.mat")[1], stored.samples) == (stored, 32)


def test_the_second_format_names_the_layers_in_float():
    stored = read_calibration(FIXTURES / "calibration_v2.json")
    assert [(item.layer, item.precision) for item in stored.kept_for("cudnn", "int8")] == [("sense", "fp16")]
    assert (stored.kept_for("cudnn", "fp16"), stored.kept_for("c", "fp16")) == ((), None)
    assert read_table(FIXTURES / "calibration_v2.mat")[1] == stored


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_that_an_editor_has_saved_in_another_encoding_loads(tmp_path, model, calibration, encoding):
    (path := tmp_path / "c.json").write_text(calibration.as_json().decode(), encoding)
    assert import_calibration(model, path) == (calibration, [])
