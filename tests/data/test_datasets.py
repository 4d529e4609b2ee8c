import shutil

import numpy as np
import pytest
from PIL import Image

from workbench import InputError
from workbench.data.loading import open_samples, scan_dataset
from workbench.data.preprocessing import PRESETS
from workbench.jobs.reporter import Reporter
from workbench.network.signature import Signature
from workbench.network.tensors import TensorInfo


def takes(**shapes):
    inputs = [TensorInfo(name=name, dtype="float32", shape=("N", *shape)) for name, shape in shapes.items()]
    return Signature(inputs=inputs, outputs=[TensorInfo(name="y", dtype="float32", shape=("N", 3))])


def scan(path, signature=None, preset="unit"):
    return scan_dataset(str(path), signature or takes(x=(3, 4, 4)), PRESETS[preset], Reporter())[0]


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "images").mkdir()
    for name in ("a.png", "é b.PNG"):
        Image.new("RGB", (9, 6), (255, 51, 0)).save(tmp_path / "images" / name, "PNG")
    (tmp_path / "images" / "notes.txt").write_text("stray")
    (tmp_path / "images" / "._a.png").write_text("a Mac's shadow file")
    return tmp_path / "images"


@pytest.mark.parametrize(("shape", "channels"), [((3, 4, 4), (0, slice(None), 0, 0)), ((4, 4, 3), (0, 0, 0))])
def test_images_take_the_layout_of_the_input(folder, shape, channels):
    values = open_samples(str(folder), takes(x=shape), PRESETS["imagenet"]).read(0, 2)["x"]
    assert values.shape == (2, *shape)
    np.testing.assert_allclose(values[channels], [0.515 / 0.229, -0.256 / 0.224, -0.406 / 0.225], rtol=1e-5)


def test_imagenet_keeps_the_centre_224_of_256(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (256, 300, 3), np.uint8)
    Image.fromarray(pixels).save(tmp_path / "a.png")
    steps = PRESETS["imagenet"]
    values = open_samples(str(tmp_path), takes(x=(224, 224, 3)), steps).read(0, 1)["x"][0]
    np.testing.assert_allclose((values * steps.deviation + steps.mean) * 255, pixels[16:240, 38:262], atol=1e-3)


def test_sixteen_bit_images_are_scaled_not_clipped(tmp_path):
    Image.fromarray(np.full((4, 4), 257 * 100, np.uint16)).save(tmp_path / "a.png")
    assert open_samples(str(tmp_path), takes(x=(1, 4, 4)), PRESETS["none"]).read(0, 1)["x"].max() == 100


@pytest.mark.parametrize(
    "content",
    [
        "file,class_index\na.png,2\né b.PNG,0\n".encode(),
        "é b.PNG;0\r\na.png;2\r\n;\r\n".encode("cp1252"),
        'sep=;\n"file";"class"\n"a.png"; 2\n./é b.PNG;0.0'.encode("utf-8-sig"),
        "Exported today\n\n,label,file\n0,2,a.png\n1,0,é b.PNG\n".encode(),
        "a.png,2.00E+00\né\u00a0b.PNG,0.00E+00".encode(),
        "file\tclass\na.png\t2\né b.PNG\t0\n".encode("utf-16"),
    ],
)
def test_labels_from_any_spreadsheet(folder, content):
    (folder / "labels.csv").write_bytes(content)
    assert open_samples(str(folder), takes(x=(3, 4, 4)), PRESETS["unit"]).labels.tolist() == [2, 0]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a.png,1\nc.png,1", r"no row for 1 of the 2 files, such as é b.PNG. It names 1 .* c.png"),
        ("0,a.png,1", "Line 1 .* several numbers"),
        ("a.png,cat\né b.PNG,1", "Line 1 .* has no class number"),
        ("a.png,1\na.png,2", "Line 2 .* a second class"),
    ],
)
def test_labels_that_do_not_match_say_how(folder, content, message):
    (folder / "labels.csv").write_text(content)
    with pytest.raises(InputError, match=message):
        scan(folder)


@pytest.mark.parametrize(("names", "labels"), [(("10", "2"), [10, 2]), (("cat", "ant"), [0, 1])])
def test_a_folder_per_class(tmp_path, names, labels):
    for name in names:
        (tmp_path / name).mkdir()
        Image.new("L", (4, 4)).save(tmp_path / name / "a.png")
    assert open_samples(str(tmp_path), takes(x=(3, 4, 4)), PRESETS["unit"]).labels.tolist() == labels


def test_the_fingerprint_follows_content_not_place(folder, tmp_path):
    dataset = scan(folder)
    assert (dataset.count, dataset.labelled, dataset.has_changed()) == (2, False, False)
    assert scan(shutil.copytree(folder, tmp_path / "moved")).fingerprint == dataset.fingerprint
    Image.new("RGB", (9, 6)).save(folder / "a.png")
    assert dataset.has_changed()


def test_bad_folders_are_refused(folder, tmp_path):
    with pytest.raises(InputError, match="There is no folder or file"):
        scan(tmp_path / "absent")
    with pytest.raises(InputError, match="not one grey or colour image"):
        scan(folder, takes(x=(4,)))
    with pytest.raises(InputError, match="is for colour images"):
        scan(folder, takes(x=(1, 4, 4)), "imagenet")
    (folder / "a.png").write_bytes((folder / "a.png").read_bytes()[:45])
    assert [(item.name, item.fault) for item in scan(folder).skipped] == [("a.png", "cannot be read as an image")]


def test_arrays_for_several_inputs_with_labels(tmp_path):
    np.savez(tmp_path / "a.npz", u=np.ones((5, 2)), v=np.arange(5), labels=np.arange(5) % 3)
    samples = open_samples(str(tmp_path / "a.npz"), takes(u=(2,), v=(1,)), PRESETS["unit"])
    assert samples.read(3, 5)["v"].tolist() == [[3], [4]]
    assert samples.labels.tolist() == [0, 1, 2, 0, 1]


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"x": np.ones((5, 3))}, "shape 5 × 3, but the network needs samples × 2"),
        ({"a": np.ones((5, 2)), "b": np.ones((5, 2))}, "holds a, b, but the network takes x"),
        ({"x": np.ones((5, 2)), "labels": [1]}, "different numbers of samples"),
        ({"x": np.array([{}], object)}, "cannot be read as NumPy arrays"),
    ],
)
def test_bad_arrays_are_refused(tmp_path, arrays, message):
    np.savez(tmp_path / "a.npz", **arrays)
    with pytest.raises(InputError, match=message):
        scan(tmp_path / "a.npz", takes(x=(2,)))


def test_linked_class_folders_are_followed_and_a_loop_is_not(folder, tmp_path):
    (tmp_path / "classes").mkdir()
    for name, target in (("0", folder), ("1", folder), ("up", tmp_path / "classes")):
        (tmp_path / "classes" / name).symlink_to(target)
    assert open_samples(str(tmp_path / "classes"), takes(x=(3, 4, 4)), PRESETS["unit"]).labels.tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize(
    ("encoding", "words"),
    [("cp1251", ["кошка", "собака"]), ("shift_jis", ["自動車", "飛行機"]), ("cp1252", ["Bär", "Löwe"])],
)
def test_a_label_file_in_the_encodings_of_windows(tmp_path, encoding, words):
    for word in words:
        Image.new("L", (4, 4)).save(tmp_path / f"{word}.png")
    (tmp_path / "labels.csv").write_bytes("".join(f"{word}.png;{word}\r\n" for word in words).encode(encoding))
    samples = open_samples(str(tmp_path), takes(x=(3, 4, 4)), PRESETS["unit"])
    assert [samples.class_names[label] for label in samples.labels] == words


@pytest.mark.parametrize(("size", "resized"), [((500, 375), (313, 235)), ((333, 500), (235, 352))])
def test_a_crop_rounds_the_short_side_down_first(tmp_path, size, resized):
    image = Image.fromarray(np.random.default_rng(0).integers(0, 256, (*size[::-1], 3), np.uint8))
    image.save(tmp_path / "a.png", compress_level=0)
    steps = PRESETS["none"].edited({"resize": "crop", "crop_fraction": 0.95, "interpolation": "bicubic"})
    left, top = (round((side - 224) / 2) for side in resized)
    expected = image.resize(resized, Image.Resampling.BICUBIC).crop((left, top, left + 224, top + 224))
    np.testing.assert_array_equal(
        open_samples(str(tmp_path), takes(x=(224, 224, 3)), steps).read(0, 1)["x"][0], expected
    )


def test_labels_whose_code_page_is_unclear_give_their_numbers_and_no_garbled_names(tmp_path):
    for name in "ab":
        Image.new("L", (4, 4)).save(tmp_path / f"{name}.png")
    for encoding, names in (("cp1250", ()), ("utf-8", ("ló", "őz"))):
        (tmp_path / "labels.csv").write_bytes("a.png;őz\r\nb.png;ló\r\n".encode(encoding))
        samples = open_samples(str(tmp_path), takes(x=(3, 4, 4)), PRESETS["unit"])
        assert (samples.labels.tolist(), samples.class_names) == ([1, 0], names)
        assert ["save it in UTF-8" in note for note in samples.notes] == [True] * (not names)
