import json

import numpy as np
import pytest

from tests.network.importers.matlab.test_policies import agent, dlnetwork, function, linear, numeric, plain, write
from tests.support import workbench, write_network
from workbench import InputError
from workbench.data.input_limits import limits_of
from workbench.data.made_up import MadeUp, MadeUpSamples, ValueLimits, ranges_for
from workbench.network.importers.matlab.reader import read_mat
from workbench.network.signature import Signature
from workbench.network.tensors import TensorInfo
from workbench.viewmodel.data import parse_ranges, range_texts

LIMITS = [
    ValueLimits(input="obs", place="obs[0]", label="error"),
    ValueLimits(input="obs", place="obs[1]", label="angle", low=-3, high=3),
    ValueLimits(input="obs", place="obs[2]", label="speed", low=0),
]


def agent_file(folder, description="error, angle, speed"):
    limits = {"LowerLimit_": np.array([-np.inf, -3, 0]), "UpperLimit_": np.array([np.inf, 3, np.inf])}
    observation = plain("rl.util.rlNumericSpec", Dimension=[3, 1], Description=description, **limits)
    return write(folder, agent=agent(Actor=function(dlnetwork(linear()), numeric(2), ObservationInfo=observation)))


def signature(**dtypes):
    inputs = [TensorInfo(name=name, dtype=dtype, shape=("N", 2)) for name, dtype in dtypes.items()]
    return Signature(inputs=inputs, outputs=())


@pytest.mark.parametrize(("description", "is_named"), [("error, angle, speed", True), ("two, names", False)])
def test_an_agent_gives_its_limits_and_names_that_fit(tmp_path, description, is_named):
    found = limits_of(read_mat(agent_file(tmp_path, description)))
    assert [(each.low, each.high) for each in found] == [(None, None), (-3, 3), (0, None)]
    names = ["error", "angle", "speed"] if is_named else [each.place for each in found]
    assert [each.label for each in found] == names


def test_a_range_comes_from_the_value_then_the_input_then_the_file_then_the_default():
    assert ranges_for(LIMITS, {}, (-1, 5)) == ((-1, 5), (-3, 3), (0, 5))
    assert ranges_for(LIMITS, {"obs": (1, 2), "speed": (7, 8), "obs[0]": (0, 0)}, None) == ((0, 0), (1, 2), (7, 8))


@pytest.mark.parametrize(
    ("given", "default", "words"),
    [
        ({}, None, "no finite limits for error, speed"),
        ({"sped": (0, 1)}, (0, 1), "Did you mean 'speed'"),
        ({"error": (2, 1)}, (0, 1), "range of error runs backwards"),
        ({}, (-2, -1), "range of speed runs backwards"),
        ({"error": (0, float("inf"))}, (0, 1), "range of error is 0 to inf"),
        ({"error": (0, float("nan"))}, (0, 1), "range of error is 0 to nan"),
        ({"error": 3}, (0, 1), "not two numbers"),
    ],
)
def test_a_missing_or_wrong_range_is_named(given, default, words):
    with pytest.raises(InputError, match=words):
        ranges_for(LIMITS, given, default)


def test_ranges_are_read_as_people_type_them():
    ranges = parse_ranges(["a=b = \u22121,5 : 2e1", "-1:1"])
    assert ranges == ({"a=b": (-1.5, 20)}, (-1, 1)) == parse_ranges(range_texts(*ranges))
    for text, words in (("x=1", "is not a range"), ("x=1,000:2", "not clearly a number"), (":2", "not clearly")):
        with pytest.raises(InputError, match=words):
            parse_ranges([text])


def test_samples_fill_their_ranges_evenly_and_never_change():
    made_up = MadeUp(2000, ((-1.0, 1.0), (-1.0, 1.0), (0.5, 3.0), (4.0, 4.0)))
    assert MadeUp.at(made_up.location) == made_up
    samples = MadeUpSamples(made_up.location, signature(x="float32", mode="int64"))
    values = samples.read(0, 2000)
    assert np.histogram(values["x"], 4, (-1, 1))[0] == pytest.approx([1000] * 4, rel=0.1)
    assert np.bincount(values["mode"][:, 0]) == pytest.approx([0, 667, 667, 667], rel=0.1)
    assert set(values["mode"][:, 1]) == {4}
    # Stored results are filed under the ranges alone, so these values are part of the project's format.
    assert samples.read(0, 1)["x"][0] == pytest.approx([0.27392337, -0.46042657])
    np.testing.assert_array_equal(samples.take([1999, 7])["x"], values["x"][[1999, 7]])


def test_what_cannot_be_made_up_is_refused():
    two = ((0.2, 0.8),) * 2
    for make, words in (
        (lambda: MadeUp(100_001, two), "the limit is 100,000"),
        (lambda: MadeUp(9, two), "too few"),
        (lambda: MadeUp(10, ((1, 1),)), "would be the same"),
        (lambda: MadeUp.at("made-up:10:0:1*99999999999"), "the limit is 2,000"),
        (lambda: MadeUp.at("made-up:10:zero"), "damaged"),
        (lambda: MadeUpSamples(MadeUp(10, two[:1]).location, signature(x="float32")), "network takes 2"),
        (lambda: MadeUpSamples(MadeUp(10, two).location, signature(x="int32")).read(0, 1), "whole numbers"),
    ):
        with pytest.raises(InputError, match=words):
            make()


def test_every_result_that_rests_on_them_says_so(tmp_path):
    project = tmp_path / "p.wbproj"
    workbench("new", agent_file(tmp_path), "-o", project)
    said = workbench("data", project, "--make-up", "--range", "-1:1", "--range", "speed=0:2", "--count", 200).stdout
    assert "Calibration: 100 made-up samples\n" in said
    assert "Made up from -1 to 1, -3 to 3, 0 to 2." in said
    workbench("build", project, "--target", "ort-cpu", "--precision", "int8", "--plain")
    assert "100 made-up validation samples" in workbench("validate", project, "--json")["engines"][0]["quality_reason"]
    workbench("report", project, "-o", tmp_path / "report.html")
    assert "on made-up data" in (tmp_path / "report.html").read_text("utf-8")
    workbench("export", project, "-o", tmp_path / "bundle")
    warning = "calibrated and graded on observations made up from ranges"
    assert warning in (tmp_path / "bundle" / "README.md").read_text("utf-8")
    assert warning in json.loads((tmp_path / "bundle" / "manifest.json").read_text("utf-8"))["warnings"][0]


def test_real_data_takes_their_place(workspace, tmp_path):
    np.save(tmp_path / "x.npy", np.random.default_rng(0).uniform(-1, 1, (40, 500)))
    workspace.set_source(write_network(tmp_path / "n.onnx", "g (float[N,500] x) => (float[N,500] y) { y = Neg(x) }"))
    workspace.make_up_data({f"x[{index}]": (-1, 1 + index / 999) for index in range(500)}, count=20).result()
    workspace.save(tmp_path / "p.wbproj")
    assert [link.role for link in workspace.relink(preview=True).result()] == ["network"]
    data = workspace.set_data(validation=tmp_path / "x.npy").result()
    assert (str(data.calibration), str(data.validation)) == ("20 made-up samples", "40 samples")
    workspace.undo()
    data = workspace.set_data(calibration=tmp_path / "x.npy").result()
    assert (str(data.calibration), str(data.validation)) == ("30 samples", "10 samples")
