"""Networks made by other people, from the file to a bundle in another folder."""

import json
import shutil
import sys

import numpy as np
import pytest
from PIL import Image

from tests.bundle.helpers import flip_a_byte, imported, octave, run
from tests.support import real_file
from workbench import InputError
from workbench.data.loading import open_samples
from workbench.jobs.reporter import Reporter
from workbench.network.importers.pretrained.hub import class_names_file, weights_file

TARGETS = ["ort-cpu", "c", *(pytest.param(target, marks=pytest.mark.gpu) for target in ("ort-cuda", "cudnn"))]
# Python would find the workbench, but for this.
ALONE = "import runpy, sys; sys.modules.update(workbench=None, workbench_resources=None); sys.argv[0] = 'run.py'; "
ALONE += "runpy.run_path('run.py', run_name='__main__')"


def moved(workspace, target, folder, **choices):
    if target == "ort-cuda" and not workspace.doctor().result()[target].devices:
        pytest.skip(f"{target} cannot run here")
    workspace.repair(target).result()
    workspace.build(target, name="e", options={"autotune": False} if target == "c" else {}).result()
    assert workspace.export("e", folder / "exported", **choices).result().self_test.outcome == "passed"
    bundle = (folder / "exported").rename(folder / "another place")
    assert "Self-test passed." in run(sys.executable, "-c", ALONE, "--self-test", cwd=bundle)
    return bundle


def some_photos(folder, count):
    (folder / "photos").mkdir()
    for photo in sorted(real_file("photos/validation").glob("*.jpg"))[:count]:
        shutil.copy(photo, folder / "photos")
    return sorted((folder / "photos").iterdir())


@pytest.mark.pool("real networks")
@pytest.mark.sweep(1)
@pytest.mark.parametrize("target", TARGETS[::-1])
def test_the_agent_gives_its_actions(workspace, tmp_path, target):
    name = "yaw_ddpg_agent_scaling3.mat"
    cases = json.loads(real_file("matlab/expected.json").read_text())[name]
    observations, actions = (np.array([case[key] for case in cases]) for key in ("observation", "network_output"))
    workspace.set_source(real_file(f"matlab/{name}")).result()
    bundle = moved(workspace, target, tmp_path, name="yaw")
    np.testing.assert_allclose([each.output for each in imported(bundle).predict(observations)], actions, atol=1e-5)
    if target == "c":
        workspace.export("e", tmp_path / "mex", form="mex").result()
        left = octave(tmp_path / "mex", "build_mex; actions = yaw(observations)", observations=observations.T)
        np.testing.assert_allclose(left["actions"], actions.T, atol=1e-5)


@pytest.mark.pool("real networks")
@pytest.mark.sweep(1)
@pytest.mark.parametrize("target", TARGETS[::-1])
def test_resnet18_gives_a_photo_the_class_that_the_workbench_does(workspace, tmp_path, target):
    try:
        weights_file("pretrained:resnet18", Reporter(), may_download=False)
    except InputError:
        pytest.skip("needs the weights of pretrained:resnet18")
    photos = some_photos(tmp_path, 12)
    workspace.set_source("pretrained:resnet18").result()
    data = workspace.set_data(validation=tmp_path / "photos").result()
    bundle = moved(workspace, target, tmp_path)
    inputs = open_samples(str(tmp_path / "photos"), workspace.engines[0].build.signature, data.preprocessing).read(
        0, 12
    )
    expected = workspace.run("e", inputs).result()["logits"]
    found = imported(bundle).predict(photos)
    assert [each.classes[0].index for each in found] == expected.argmax(axis=1).tolist()
    if class_names_file():
        names = json.loads(class_names_file().read_text())["id2label"]
        assert [each.label for each in found] == [names[str(index)] for index in expected.argmax(axis=1)]
    if target == "c":
        workspace.export("e", tmp_path / "mex", form="mex").result()
        images = next(iter(inputs.values())).transpose(2, 3, 1, 0)
        left = octave(tmp_path / "mex", "build_mex; logits = resnet18(images)", images=images)
        np.testing.assert_allclose(left["logits"], expected.T, atol=1e-4)

    flip_a_byte(bundle / ("weights.bin" if target in ("c", "cudnn") else "model.onnx"))
    assert workspace.verify(bundle).result().outcome == "failed"
    assert "has changed" in run(sys.executable, "run.py", "--self-test", cwd=bundle, status=1)


@pytest.mark.pool("real networks")
def test_a_face_is_found_at_the_same_place_in_a_larger_photo(workspace, tmp_path):
    some_photos(tmp_path, 2)
    workspace.set_source(real_file("onnx/ultraface_pytorch12.onnx")).result()
    workspace.set_data(validation=tmp_path / "photos", steps={"divisor": 1, "mean": 127, "deviation": 128}).result()
    workspace.set_class_names(["background", "face"]).result()
    predict = imported(moved(workspace, "ort-cpu", tmp_path)).predict
    photos = sorted(real_file("photos/validation").glob("*.jpg"))
    box, photo = max(((box, photo) for photo in photos for box in predict(photo).boxes), key=lambda pair: pair[0].score)
    with Image.open(photo) as small:
        large = predict(small.resize((3 * small.width, 2 * small.height))).boxes[0]
    assert (box.name, large.name) == ("face", "face")
    assert (large.left / 3, large.top / 2, large.right / 3, large.bottom / 2) == pytest.approx(
        (box.left, box.top, box.right, box.bottom), abs=3
    )


@pytest.mark.pool("real networks")
@pytest.mark.sweep(1)
@pytest.mark.parametrize("shapes", [{}, {"inputImage": (1, 3, 64, 96)}], ids=["full size", "small"])
def test_segnet_passes_with_every_value_compared(workspace, tmp_path, shapes):
    workspace.set_source(real_file("matlab/segnet_mathworks_maxunpool.onnx"), shapes).result()
    bundle = moved(workspace, "c", tmp_path)
    assert np.isfinite(np.load(bundle / "vectors" / "allowed_0.npy")).all()
