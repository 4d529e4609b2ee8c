import numpy as np
import pytest
import scipy.io
from PIL import Image

from tests.data.test_datasets import takes
from tests.samples import HeldSamples
from workbench import InputError
from workbench.data.input_ranges import disagreements, ranges_of
from workbench.data.loading import open_samples
from workbench.data.preprocessing import PRESETS

PIXELS = np.random.default_rng(0).integers(0, 256, (5, 4, 6, 3), np.uint8)


def first(place, shape, **steps):
    return open_samples(str(place), takes(x=shape), PRESETS["none"].edited(steps)).read(0, 1)["x"][0]


@pytest.mark.parametrize(
    ("mode", "name"),
    [("L", "a.JPG"), ("LA", "a.png"), ("RGBA", "a.png"), ("P", "a.gif"), ("CMYK", "a.tif"), ("F", "a.TIFF")],
)
def test_every_kind_of_image_gives_its_level(tmp_path, mode, name):
    Image.new("L", (9, 7), 102).convert(mode).save(tmp_path / name)
    np.testing.assert_allclose(first(tmp_path, (3, 4, 4)), 102, atol=1)


def test_exif_rotation_is_applied(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(PIXELS[0]).save(tmp_path / "a.png", exif=exif)
    np.testing.assert_array_equal(first(tmp_path, (6, 4, 3)), np.rot90(PIXELS[0], -1))


def test_letterbox_order_mean_and_deviation(tmp_path):
    Image.new("RGB", (16, 8), (10, 20, 30)).save(tmp_path / "a.png")
    values = first(tmp_path, (3, 4, 4), resize="letterbox", padding="100", order="bgr", mean="0, 10, 20", deviation=2)
    assert values[:, :, 0].tolist() == [[50, 15, 15, 50], [45, 5, 5, 45], [40, -5, -5, 40]]


def test_the_layout_settles_a_shape_that_could_be_either(tmp_path):
    Image.new("RGB", (8, 8), (10, 20, 30)).save(tmp_path / "a.png")
    assert (
        first(tmp_path, (3, 8, 3))[:, 0, 0].tolist()
        == first(tmp_path, (3, 8, 3), layout="hwc")[0, 0].tolist()
        == [10, 20, 30]
    )
    assert first(tmp_path, (5, 5), layout="chw").shape == (5, 5)


@pytest.mark.parametrize(
    ("steps", "message"),
    [({"mean": "1,2"}, "one number, or three"), ({"deviation": 0}, "greater than 0"), ({"ordr": "bgr"}, "'order'")],
)
def test_a_wrong_step_is_refused(steps, message):
    with pytest.raises(InputError, match=message):
        PRESETS["unit"].edited(steps)


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (0, 3, 1, 2), (1, 2, 3, 0)])
@pytest.mark.parametrize("dtype", [np.uint8, float])
def test_pictures_in_a_mat_file_in_any_usual_order(tmp_path, order, dtype):
    scipy.io.savemat(tmp_path / "a.mat", {"images": PIXELS.transpose(order).astype(dtype)})
    if dtype is float and order == (0, 1, 2, 3):
        with pytest.raises(InputError, match="needs samples × 3 × 4 × 6"):
            first(tmp_path / "a.mat", (3, 4, 6))
    else:
        np.testing.assert_array_equal(first(tmp_path / "a.mat", (3, 4, 6)), PIXELS[0].transpose(2, 0, 1))


def test_a_folder_with_an_array_for_each_input(tmp_path):
    for name, array in (("u", np.ones((3, 2))), ("v", np.arange(3)), ("labels", np.arange(3))):
        np.save(tmp_path / name, array)
    samples = open_samples(str(tmp_path), takes(u=(2,), v=(1,)), PRESETS["unit"])
    assert (samples.read(2, 3)["v"].tolist(), samples.labels.tolist()) == ([[2]], [0, 1, 2])


@pytest.mark.parametrize(
    ("content", "labels", "note"),
    [
        ("image,class\nA,dog\nb,cat\nc.png,ant\n", [2, 1], "such as c.png"),
        (
            "C:\\photos\\a.png,1\nC:\\photos\\b.png,0\ngone.png,3",
            [1, 0],
            "names 1 file not in the folder, such as gone.png",
        ),
    ],
)
def test_labels_by_name_by_stem_and_by_another_machines_path(tmp_path, content, labels, note):
    for name in ("a.png", "b.png"):
        Image.new("L", (4, 4)).save(tmp_path / name)
    (tmp_path / "Ground truth.csv").write_text(content)
    samples = open_samples(str(tmp_path), takes(x=(1, 4, 4)), PRESETS["unit"])
    assert (samples.labels.tolist(), note in samples.notes[0]) == (labels, True)


@pytest.mark.parametrize(
    ("prepare", "warns"), [(lambda x: x / 255, True), (lambda x: x - 128, True), (lambda x: x * 0.8, False)]
)
def test_sets_that_were_prepared_differently_are_told(prepare, warns):
    pixels = PIXELS.astype(float)
    found = disagreements(*(ranges_of(HeldSamples({"x": x})) for x in (pixels, prepare(pixels))))
    assert ["'x' runs from 0 to 25" in warning for warning in found] == [True] * warns


def test_row_numbers_are_not_taken_for_files_that_are_called_by_number(tmp_path):
    for name in "012":
        Image.new("L", (4, 4)).save(tmp_path / f"{name}.png")
    (tmp_path / "labels.csv").write_text(",id,label\n0,2,7\n1,0,8\n2,1,9\n")
    assert open_samples(str(tmp_path), takes(x=(1, 4, 4)), PRESETS["unit"]).labels.tolist() == [8, 9, 7]
    (tmp_path / "labels.csv").write_text("2,0\n0,1\n1,2\n")
    with pytest.raises(InputError, match="Several columns"):
        first(tmp_path, (1, 4, 4))
    (tmp_path / "labels.csv").rename(tmp_path / "val.csv")
    assert "rename it labels.csv" in open_samples(str(tmp_path), takes(x=(1, 4, 4)), PRESETS["unit"]).notes[0]
