import json
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from tests.data.makers import WORDS, class_folders, classifier, digits_of, pixels_of, settled
from tests.support import workbench
from workbench import Question

LETTERS = list("abcdefghij")


def labelled(tmp_path, folders, network=None, **options):
    folder = class_folders(tmp_path / "set", folders) if isinstance(folders, list) else folders
    data, sets = settled(network or classifier(tmp_path / "n.onnx"), validation=folder, preset="unit", **options)
    return data.validation, sets["validation"]


def with_label_file(folder, label_of):
    folder.mkdir()
    pairs = [(digit, seed) for digit in range(10) for seed in range(4)]
    for digit, seed in pairs:
        Image.fromarray(pixels_of(digit, seed)).save(folder / f"{digit}_{seed}.png")
    (folder / "labels.csv").write_text("".join(f"{d}_{seed}.png,{label_of(d, seed)}\n" for d, seed in pairs), "utf-8")
    return folder


@pytest.mark.parametrize(
    ("metadata", "given", "folders"),
    [
        ({"names": str(dict(enumerate(WORDS)))}, (), WORDS),
        ({"class_names": ",".join(WORDS)}, (), WORDS),
        ({}, WORDS, [word.upper() for word in WORDS]),
        ({}, WORDS, ["zéro", None, *WORDS[2:]]),
        ({}, [f"{word} fish, Piscis {word}" for word in WORDS], [f"{word}_fish" for word in WORDS]),
        ({}, [str(number) for number in range(10, 0, -1)], [str(number) for number in range(10, 0, -1)]),
    ],
)
def test_labels_are_matched_by_name(tmp_path, metadata, given, folders):
    _, samples = labelled(tmp_path, folders, classifier(tmp_path / "n.onnx", **metadata), names=given)
    assert samples.labels.tolist() == digits_of(samples)


@pytest.mark.parametrize(
    "folders",
    [
        LETTERS,
        ["a", "B", *LETTERS[2:]],
        [*LETTERS[:9], None],
        [f"class{number}" for number in range(1, 11)],
        [str(number) for number in range(1, 11)],
        sorted(str(number) for number in range(5, 15)),
    ],
)
def test_a_convention_is_taken_where_the_answers_bear_it_out(tmp_path, folders):
    _, samples = labelled(tmp_path, folders)
    assert samples.labels.tolist() == digits_of(samples)


def test_folders_above_the_classes_are_no_classes(tmp_path):
    for start, split in enumerate(("train", "val")):
        class_folders(tmp_path / "set" / "images" / split, LETTERS, each=2, start=2 * start)
    _, samples = labelled(tmp_path, tmp_path / "set")
    assert (samples.labels.tolist(), samples.class_names) == (digits_of(samples), tuple(LETTERS))


def test_a_label_that_is_respelled_stays_one_class(tmp_path):
    folder = with_label_file(
        tmp_path / "set", lambda digit, seed: {(1, 0): "B", (4, 1): "é"}.get((digit, seed), LETTERS[digit])
    )
    _, samples = labelled(tmp_path, folder)
    assert (samples.labels.tolist(), len(samples.class_names)) == (digits_of(samples), 10)


@pytest.mark.sweep(3)
@pytest.mark.parametrize(
    ("folders", "names", "cause"),
    [
        (WORDS, (), "do not bear out sorted order, in which 4 of 40"),
        (["b", "a", *LETTERS[2:]], (), "do not bear out sorted order, in which 32 of 40"),
        (["a", None, *LETTERS[2:]], (), "9 classes .* the network has 10. .* some are missing"),
        ([*LETTERS[:8], None, "j"], (), "some are missing"),
        ([*WORDS[:9], "nien"], WORDS, "no class named 'nien'. Did you mean 'nine'"),
        (LETTERS, LETTERS[::-1], "do not bear out the order of the classes' names"),
        ([str(10 * (9 - number)) for number in range(10)], (), "none is 90"),
    ],
)
def test_an_order_in_doubt_is_asked_for(tmp_path, folders, names, cause):
    with pytest.raises(Question, match=cause) as asked:
        labelled(tmp_path, folders, names=names)
    _, samples = labelled(tmp_path, folders, names=names, **asked.value.choices[0].settings)
    assert samples.labels.tolist() == digits_of(samples)
    assert labelled(tmp_path, folders, names=names, class_order="ignore")[1].labels is None


def test_the_order_is_the_cause_that_is_named_when_the_preset_is_unknown_too(tmp_path):
    with pytest.raises(Question, match="do not bear out sorted order"):
        settled(classifier(tmp_path / "n.onnx"), validation=class_folders(tmp_path / "set", WORDS))


@pytest.mark.parametrize("names", [["cat", "dog"], ["0", "1"]])
def test_labels_of_another_task_are_said_not_to_match(tmp_path, names):
    dataset, samples = labelled(tmp_path, [None] * 5 + names, classifier(tmp_path / "n.onnx", classes=1000))
    assert "2 classes" in dataset.notes[0] and "the network has 1,000. The classes do not match" in dataset.notes[0]
    assert (dataset.labelled, samples.labels) == (False, None)


def test_calibration_needs_no_labels_and_asks_for_none(tmp_path):
    folder = class_folders(tmp_path / "set", WORDS)
    data, sets = settled(classifier(tmp_path / "n.onnx"), calibration=folder, preset="unit")
    assert (sets["validation"].labels, "do not bear out" in data.validation.notes[0]) == (None, True)


def test_labels_from_1_in_an_array(tmp_path):
    digits = np.arange(40) % 10
    np.savez(tmp_path / "a.npz", x=[pixels_of(digit, 0) / 255 for digit in digits], labels=digits + 1)
    assert labelled(tmp_path, tmp_path / "a.npz")[1].labels.tolist() == digits.tolist()


def test_from_a_question_on_the_command_line_to_the_bundles_names(tmp_path):
    project, folder = tmp_path / "p.wbproj", class_folders(tmp_path / "set", WORDS)
    workbench("new", classifier(tmp_path / "n.onnx"), "-o", project)
    before, command = project.read_bytes(), ("data", project, "--validation", folder, "--answers", "classes")
    asked = workbench(*command, "--json", status=2)
    assert project.read_bytes() == before
    assert [choice["flags"] for choice in asked["choices"]][:2] == [
        ["--class-order", way] for way in ("answers", "ignore")
    ]
    assert "  --class-order answers " in asked["fix"]

    workbench(*command, "--class-order", "sorted")
    workbench("build", project, "--target", "ort-cpu")
    assert workbench("validate", project, "--json")["engines"][0]["top1"] == 10
    (tmp_path / "names.json").write_text(json.dumps(WORDS))
    workbench("data", project, "--class-names", tmp_path / "names.json")
    assert workbench("validate", project, "--json")["engines"][0]["top1"] == 100

    workbench("export", project, "-o", tmp_path / "bundle")
    run = [sys.executable, tmp_path / "bundle" / "run.py", "--image", folder / "zero" / "0_0.png"]
    assert "class 0 (zero)" in subprocess.run(run, capture_output=True, text=True, check=True).stdout
