import numpy as np
import pytest
from PIL import Image

from tests.predict.networks import GAINS, detector, flag, policy, segmenter
from tests.support import workbench, write_network
from workbench import InputError, Question, WorkbenchError, Workspace
from workbench.network.builtin import SAMPLES
from workbench.predict.differences import with_differences
from workbench.predict.results import Prediction, SideBySide, Swept
from workbench.predict.samples import DatasetSample, TypedSample
from workbench.predict.wording import headline
from workbench_resources.bundle.answers import Box

ROWS = np.array([[1, 2, 3], [0.5, -1, 0]])


@pytest.fixture(scope="module")
def agent(tmp_path_factory):
    """With a table as its data, and an engine."""
    folder = tmp_path_factory.mktemp("agent")
    rows = np.random.default_rng(0).uniform((-2, 0, -9), (2, 5, 9), (40, 3))
    np.savetxt(folder / "log.csv", rows, delimiter=",", header="angle,speed,force", comments="")
    with Workspace() as workspace:
        workspace.set_source(policy(folder)).result()
        workspace.set_data(calibration=folder / "log.csv").result()
        workspace.build("ort-cpu", name="exact").result()
        workspace.save(folder / "policy.wbproj")
        yield workspace


def actions(job):
    return np.array([each.outputs["action"] for each in job.result()])


@pytest.mark.parametrize("engine", [None, "exact"])
def test_every_way_to_give_samples_gives_the_same_answer(agent, tmp_path, engine):
    np.save(tmp_path / "rows.npy", ROWS)
    np.savez(tmp_path / "one.npz", x=ROWS[0])
    (tmp_path / "rows.csv").write_text("force;angle;speed\n3;1;2\n0;0,5;-1\n")  # In another order than the project's.
    for file in ("rows.npy", "rows.csv"):
        np.testing.assert_allclose(actions(agent.predict(tmp_path / file, engine=engine)), ROWS @ GAINS)
    np.testing.assert_allclose(actions(agent.predict(values=ROWS, engine=engine)), ROWS @ GAINS)
    for values in ("1,2,3", [1, 2, 3], {"x": "1 2 3"}, {"x": ROWS[:1].T}):
        np.testing.assert_allclose(actions(agent.predict(values=values, engine=engine)), ROWS[:1] @ GAINS)
    found = agent.predict([tmp_path / "one.npz", tmp_path / "rows.csv"], engine=engine).result()
    assert [each.name for each in found] == ["one.npz", "rows.csv, line 2", "rows.csv, line 3"]


def test_the_command(agent, tmp_path):
    found = workbench("predict", agent.path, "--engine", "exact", "--values", "-1,0,0.5", "--json")
    assert found == {"engine": "exact", "samples": [{"name": "typed values", "outputs": {"action": [-1.5, 4]}}]}
    assert workbench("predict", agent.path, "--values", "x=1,0,0", "--layer", "gain").stdout == "y = 1, -2\n"
    assert (
        "2 values were given, but the network takes 3"
        in workbench("predict", agent.path, "--values", "1,2", status=2).stderr
    )


def test_bad_input_is_refused_with_its_cause(agent, tmp_path):
    (tmp_path / "wide.csv").write_text("a,b,c,d\n1,2,3,4\n")
    np.save(tmp_path / "nan.npy", [1, np.nan, 3])
    for arguments, problem in (
        ({}, "No file and no values"),
        ({"files": flag(tmp_path / "flag.png")}, "is a picture, but the network takes 'x'"),
        ({"files": tmp_path / "absent.csv"}, "Cannot read"),
        ({"files": tmp_path / "nan.npy"}, "holds inf or NaN"),
        ({"files": tmp_path / "wide.csv"}, "--columns"),
        ({"values": [1, np.nan, 3]}, "Value 2 is nan"),
        ({"values": {"y": [1, 2, 3]}}, "no input named 'y'"),
        ({"values": "1,2,3", "engine": "exakt"}, "Did you mean 'exact'"),
        ({"values": "1,2,3", "layer": "gian"}, "Did you mean 'gain'"),
        ({"values": "1,2,3", "threshold": 50}, "from 0 to 1"),
    ):
        with pytest.raises(InputError, match=problem):
            agent.predict(**arguments).result()
    np.testing.assert_allclose(actions(agent.predict(tmp_path / "wide.csv", columns="d,c,b")), [[4, 3, 2] @ GAINS])


def test_sliders_sweeps_and_activations(agent):
    live = agent.live_predictor()
    sliders = live.form().result().sliders
    assert [(each.label, each.origin) for each in sliders] == [("angle", "data"), ("speed", "data"), ("force", "data")]
    np.testing.assert_allclose([(each.low, each.high) for each in sliders], [(-2, 2), (0, 5), (-9, 9)], atol=1)
    both = live.answer(TypedSample((1, 2, 3)), "exact").result()
    sweep = live.sweep(both.sample, [Swept(2, -1, 1), Swept(0, 0, 10)], "exact").result()
    force, angle = np.meshgrid(*sweep.positions, indexing="ij")
    expected = np.stack([angle, np.full_like(angle, 2), force], axis=-1) @ GAINS
    for table in (sweep.network, sweep.engine):
        np.testing.assert_allclose(table, expected, atol=1e-5)
    assert live.activations(both.sample, "gain").result().maps.tolist() == [[[4, 11]]]


def test_live_answers_follow_an_edit_and_a_rebuild(agent):
    live, sample = agent.live_predictor(), TypedSample((1, 2, 3))
    assert headline(live.answer(sample, "exact").result()) == ("exact gives exactly the network’s values.", False)
    agent.rename("action", "torque").result()
    both = live.answer(sample, "exact").result()
    assert (list(both.network.outputs), both.engine) == (["torque"], None)
    assert "is stale" in both.engine_error.problem
    with pytest.raises(WorkbenchError, match="is stale"):
        agent.predict(values="1,2,3", engine="exact").result()
    agent.rebuild().result()
    assert live.answer(sample, "exact").result().engine.outputs["torque"].tolist() == [4, 11]
    agent.undo()


def test_classes_are_those_of_validation_and_have_their_names(tmp_path):
    with Workspace() as digits:
        digits.set_source("sample:digits").result()
        names = digits.set_class_names([f"<b>{digit}</b>" for digit in range(10)]).result()
        live = digits.live_predictor()
        both = live.answer(DatasetSample("validation", 3)).result()
        path = SAMPLES / "digits" / "validation" / both.sample.name
        (of_file,) = digits.predict(path).result()
        (of_pixels,) = digits.predict(values=np.asarray(Image.open(path))).result()
        digits.save(tmp_path / "digits.wbproj")
    assert of_file.classes == of_pixels.classes == both.network.classes
    assert (of_file.label, len(of_file.classes)) == (names[both.sample.label], 5)
    shares = np.exp(of_file.output) / np.exp(of_file.output).sum()
    assert of_file.classes[0].score == pytest.approx(shares.max())
    (found,) = workbench("predict", tmp_path / "digits.wbproj", path, "--json")["samples"]
    assert (found["label"], found["classes"][0]["index"]) == (of_file.label, both.sample.label)


def test_boxes_lie_on_the_whole_picture_and_unknown_preprocessing_is_asked(workspace, tmp_path):
    workspace.set_source(detector(tmp_path)).result()
    Image.new("RGB", (80, 40), "white").save(picture := tmp_path / "white.png")
    with pytest.raises(Question) as asked:
        workspace.predict(picture).result()
    assert "--preprocess unit" in asked.value.fix
    assert any(each.title.startswith("'unit' gives 1 box: ") for each in asked.value.choices)

    def corners(**settings):
        (found,) = workspace.predict(picture, preprocess="unit", **settings).result()
        return [[box.left, box.top, box.right, box.bottom] for box in found.boxes]

    assert corners() == [[20, 10, 60, 30]]
    assert corners(steps={"resize": "crop"}) == [[30, 10, 50, 30]]
    assert corners(steps={"resize": "letterbox"}) == [[20, 0, 60, 40]]
    np.testing.assert_allclose(corners(threshold=0.2), [[20, 10, 60, 30], [0, 0, 16, 8]], atol=1e-4)
    assert not workspace.project.recipe.data.knows_preprocessing


def test_a_mask_covers_the_whole_picture_however_it_was_saved(workspace, tmp_path):
    workspace.set_source(segmenter(tmp_path)).result()
    workspace.set_data(preprocess="unit", steps={"resize": "crop", "interpolation": "nearest"}).result()
    upright, exif = Image.open(flag(tmp_path / "flag.png")), Image.Exif()
    exif[0x0112] = 6
    upright.rotate(90, expand=True).save(tmp_path / "turned.png", exif=exif)
    upright.save(tmp_path / "misnamed.JPG", "BMP")
    for name in ("flag.png", "turned.png", "misnamed.JPG"):
        (found,) = workspace.predict(tmp_path / name).result()
        assert found.mask.tolist() == [[-1] * 16 + [0] * 8 + [2] * 8 + [-1] * 16] * 16
    (found,) = workspace.predict(tmp_path / "flag.png", threshold=0.9).result()
    assert found.mask[0, 16:32].tolist() == [0] * 8 + [-1] * 8

    (tmp_path / "cut.png").write_bytes((tmp_path / "flag.png").read_bytes()[:60])
    with pytest.raises(InputError, match=r"cut\.png cannot be read as a picture"):
        workspace.predict(tmp_path / "cut.png").result()
    shape = Image.new("RGBA", (16, 16))
    shape.paste((0, 0, 0, 255), (4, 4, 12, 12))
    shape.save(tmp_path / "shape.png")
    Image.fromarray(np.full((16, 16), 900, np.uint16)).save(tmp_path / "deep.png")
    for name, setting in (("shape.png", "transparency=on-white"), ("deep.png", "white_level=1023")):
        with pytest.raises(Question, match=setting):
            workspace.predict(tmp_path / name).result()


def test_rows_are_one_sequence_where_the_first_axis_is_time(workspace, tmp_path):
    text = "sums (float[T, 1, 2] x) => (float[T, 1, 2] y) { y = CumSum(x, axis) }"
    workspace.set_source(write_network(tmp_path / "sums.onnx", text, {"axis": np.array(0)})).result()
    steps = np.arange(6.0).reshape(3, 1, 2)
    np.save(tmp_path / "steps.npy", steps)
    np.savetxt(tmp_path / "steps.csv", steps[:, 0], delimiter=",")
    for given in ({"files": tmp_path / "steps.npy"}, {"files": tmp_path / "steps.csv"}, {"values": "0,1,2,3,4,5"}):
        (found,) = workspace.predict(**given).result()
        assert found.output.tolist() == steps.cumsum(axis=0).tolist()


def test_differences_between_two_answers():
    def side_by_side(was, now, kind, seen=None):
        both = SideBySide(None, Prediction({}, kind=kind, **was), None, "small", Prediction({}, kind=kind, **now))
        return with_differences(both, seen)

    kept, lost, moved = (Box(0, "face", 0.9, left, 0, left + 10, 10) for left in (0, 50, 1))
    both = side_by_side({"boxes": (kept, lost)}, {"boxes": (Box(1, "cat", 0.9, 50, 0, 60, 10), moved)}, "boxes")
    assert (both.lost, both.added) == ({1}, {0})
    assert headline(both) == ("The network finds 2 boxes. small loses 1 and adds 1.", True)
    was, now = np.array([[-1, 0, 0, 0, 1]]), np.array([[-1, 0, 0, 1, 1]])
    both = side_by_side({"mask": was}, {"mask": now}, "pixels", was >= 0)
    assert (both.differs.nonzero()[1].tolist(), both.share_differing) == ([3], 0.25)
    assert both.mask_shares == {0: (0.75, 0.5), 1: (0.25, 0.5)}
