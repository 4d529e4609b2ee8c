"""Classes from folders, label files and arrays, and the held-out split."""

import shutil
import unicodedata

import numpy as np
import pytest
from PIL import Image

from tests.training.data.support import folders, names_in, photo, save, scanned, signature
from workbench import InputError, Question

THREE = signature((3, 16, 16), (3,))


def test_folders_give_new_classes_and_each_is_held_out_in_proportion(tmp_path):
    split = scanned(folders(tmp_path, {"tulip": 20, "daisy": 10, "rose": 2}))
    training, validation = split.open()
    assert (split.summary.classes, split.summary.keeps_classes) == (("daisy", "rose", "tulip"), False)
    assert split.summary.class_counts == (8, 1, 16)
    assert np.bincount(validation.rows(range(7)).targets).tolist() == [2, 1, 4]
    assert not set(names_in(training)) & set(names_in(validation))
    for name, number in zip(names_in(training), training.rows(range(25)).targets, strict=True):
        assert name.startswith(split.summary.classes[number])


def test_the_split_and_the_fingerprint_follow_the_content_and_not_the_place(tmp_path):
    first = scanned(folders(tmp_path / "a", {"x": 10, "y": 10}))
    moved = scanned(shutil.copytree(tmp_path / "a", tmp_path / "b"))
    assert moved.summary == first.summary
    assert names_in(moved.open()[1]) == names_in(first.open()[1])
    later = scanned(tmp_path / "a", signature((3, 16, 16), (2,)), names=("y", "x"), keep_classes=True)
    assert names_in(later.open()[1]) == names_in(first.open()[1])
    (tmp_path / "b/y/9.png").rename(tmp_path / "b/x/99.png")
    save(photo(999), tmp_path / "a/x/0.png")
    assert len({each.summary.fingerprint for each in (first, scanned(tmp_path / "a"), scanned(tmp_path / "b"))}) == 3


def test_copies_stay_on_one_side_even_when_resized_and_saved_as_jpeg(tmp_path):
    folders(tmp_path, {"x": 10, "y": 10}, size=(96, 72))
    for path in list(tmp_path.glob("*/*.png")):
        shutil.copy(path, path.with_name(f"{path.stem} copy.png"))
        save(Image.open(path).resize((64, 48)), path.with_name(f"{path.stem} small.jpg"), quality=85)
    sides = [{name[:3] for name in names_in(side)} for side in scanned(tmp_path).open()]
    assert [len(side) for side in sides] == [16, 4]


def test_validation_data_loses_the_samples_that_training_has(tmp_path):
    training, other = folders(tmp_path / "a", {"x": 4, "y": 4}), folders(tmp_path / "b", {"x": 1, "y": 2}, first=500)
    shutil.copy(training / "y/0.png", other / "y/same.png")
    split = scanned(training, validation=other)
    assert (split.summary.training_count, names_in(split.open()[1])) == (8, ["x/0.png", "y/0.png", "y/1.png"])
    assert split.open()[1].rows([0, 1]).targets.tolist() == [0, 1]
    assert "leaves out 1 sample" in split.summary.notes[0]
    with pytest.raises(InputError, match="Every validation sample"):
        scanned(training, validation=shutil.copytree(training, tmp_path / "c"))
    with pytest.raises(InputError, match=r"z/0\.png is of the class 'z', which the training data does not have"):
        scanned(training, validation=folders(other, {"z": 1}, first=900))


@pytest.mark.parametrize("has_label_file", [False, True])
def test_folders_named_train_val_and_test_keep_their_parts(tmp_path, has_label_file):
    for first, (part, count) in enumerate({"train": 4, "val": 2, "test": 3}.items()):
        folders(tmp_path / part, {"x": count, "y": count}, first=1000 * first)
    if has_label_file:
        rows = (f"{path.relative_to(tmp_path).as_posix()},{path.parent.name}\n" for path in tmp_path.rglob("*.png"))
        (tmp_path / "labels.csv").write_text("".join(rows))
    summary = scanned(tmp_path).summary
    assert (summary.training_count, summary.validation_count, summary.classes) == (8, 4, ("x", "y"))
    assert "test" in summary.notes[0]


def test_a_label_file_may_spell_a_class_in_several_ways_but_a_letter_keeps_its_case(tmp_path):
    labels = ["Rosé", "Rosé", unicodedata.normalize("NFD", "rosé"), "A", "A", "a", "a"]
    for index in range(len(labels)):
        save(photo(index), tmp_path / f"p{index}.png")
    rows = "".join(f"p{index}.png;{label}\r\n" for index, label in enumerate(labels))
    (tmp_path / "labels.csv").write_text(f"file;label\r\n{rows}", "utf-8-sig")
    summary = scanned(tmp_path).summary
    assert (summary.classes, summary.class_counts) == (("A", "a", "Rosé"), (1, 1, 2))


def test_the_networks_own_classes_keep_its_order(tmp_path):
    split = scanned(folders(tmp_path, {"ant": 2, "bee": 3, "cat": 4}), THREE, names=("Cat", "Ant", "Bee"))
    assert (split.summary.classes, split.summary.keeps_classes) == (("Cat", "Ant", "Bee"), True)
    assert split.summary.class_counts == (3, 1, 2)


def test_numbers_take_the_networks_names_only_if_its_answers_bear_them_out(tmp_path):
    folders(tmp_path, {"0": 6, "1": 6, "2": 6})
    animals = ("ant", "bee", "cat")
    right = scanned(tmp_path, THREE, names=animals, answers=lambda samples, indices: samples.labels[indices]).summary
    wrong = scanned(tmp_path, THREE, names=animals, answers=lambda _, indices: np.zeros(len(indices), int)).summary
    assert (right.classes, right.keeps_classes) == (animals, True)
    assert (wrong.classes, wrong.keeps_classes) == (("0", "1", "2"), False)
    assert scanned(tmp_path, THREE, given={"class_names": ("a", "b", "c")}).summary.classes == ("a", "b", "c")


def test_a_network_that_keeps_its_classes_does_without_labels_of_others(tmp_path):
    assert scanned(folders(tmp_path / "a", {"x": 3, "y": 3}), keep_classes=True).summary.task == "unlabelled"
    training, validation = scanned(folders(tmp_path / "b", {"7": 1, "3": 5}), keep_classes=True).open()
    assert sorted([*training.rows(range(5)).targets, *validation.rows([0]).targets]) == [3] * 5 + [7]


def test_numbers_that_come_once_each_may_be_values(tmp_path):
    with pytest.raises(InputError, match=r"(?s)'25' has only one sample.*--task values"):
        scanned(folders(tmp_path, {"25": 1, "31": 1, "47": 1, "52": 2}))


def test_faults_name_the_file_and_the_fix(tmp_path):
    folders(tmp_path, {"roses": 5, "tulips": 5, "rose": 1})
    with pytest.raises(InputError, match=r"'rose' has only one sample, rose/0\.png\.\nDid you mean 'roses'\?"):
        scanned(tmp_path)
    shutil.copy(tmp_path / "rose/0.png", tmp_path / "rose/1.png")
    with pytest.raises(InputError, match=r"only one sample, rose/0\.png, and copies of it"):
        scanned(tmp_path)
    whole = (tmp_path / "roses/1.png").read_bytes()
    (tmp_path / "roses/1.png").write_bytes(whole[: len(whole) // 2])
    with pytest.raises(InputError, match=r"roses/1\.png cannot be read as an image\.\nCorrect that sample"):
        scanned(tmp_path)
    with pytest.raises(InputError, match="has no labels"):
        scanned(tmp_path / "tulips")
    with pytest.raises(InputError, match="There is no folder or file"):
        scanned(tmp_path / "nowhere")
    with pytest.raises(InputError, match=r"0\.png has shape 30 × 40 and y/0\.png has 20 × 20"):
        scanned(folders(folders(tmp_path / "open", {"x": 2}), {"y": 2}, size=(20, 20)), signature((3, "h", "w"), (2,)))


def test_pictures_that_hang_on_their_transparency_are_asked_about(tmp_path):
    for index in range(6):
        picture = Image.new("RGBA", (16, 16))
        picture.putalpha(photo(index, (16, 16)).convert("L"))
        save(picture, tmp_path / "xy"[index % 2] / f"{index}.png")
    with pytest.raises(Question, match=r"transparency of x/0\.png"):
        scanned(tmp_path)


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (np.arange(12) % 3 + 1, ("1", "2", "3")),
        (np.eye(3)[np.arange(12) % 3], ("0", "1", "2")),
        (np.array(["bad", "fair", "good"] * 4), ("bad", "fair", "good")),
    ],
)
def test_token_arrays_have_classes_as_numbers_one_hot_rows_or_words(tmp_path, labels, classes):
    np.savez(tmp_path / "text.npz", x=np.arange(60).reshape(12, 5), y=labels)
    split = scanned(tmp_path / "text.npz", signature((5,), (2,), "int64"))
    rows = split.open()[0].rows(range(9))
    assert split.summary.classes == classes
    assert rows.inputs["input"].dtype == np.int64
    assert rows.targets.tolist() == (rows.inputs["input"][:, 0] // 5 % 3).tolist()
