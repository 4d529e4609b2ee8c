from collections import Counter

import numpy as np
import pytest

from tests.data.makers import WORDS, class_folders, classifier
from tests.support import workbench, write_network
from workbench import InputError

POLICY = "g (float[N,2] obs) => (float[N,2] y) { y = Neg(obs) }"


def test_a_chosen_share_comes_from_each_class_and_outlasts_reading_again(workspace, tmp_path):
    labels = np.random.default_rng(0).permutation([0] * 150 + [1] * 40 + [2] * 10)
    np.savez(tmp_path / "x.npz", x=np.eye(3)[labels] + np.arange(200)[:, None] / 1000, labels=labels)
    workspace.set_source(write_network(tmp_path / "n.onnx", "g (float[N,3] x) => (float[N,3] y) { y = Softmax(x) }"))

    def held_out():
        return [each.count for each in workspace.count_classes("validation").result()]

    workspace.set_data(calibration=tmp_path / "x.npz").result()
    assert held_out() == [75, 20, 5]
    workspace.set_data(hold_out=0.1).result()
    assert held_out() == [15, 4, 1]
    workspace.set_data(skip_bad=True).result()
    assert held_out() == [15, 4, 1]
    lists = [workspace.list_samples(purpose, count=200).result() for purpose in ("calibration", "validation")]
    assert Counter(each.name for listed in lists for each in listed.samples) == {f"row {n}": 1 for n in range(200)}
    for arguments, words in (
        ({"hold_out": 20}, "between 0 and 1"),
        ({"hold_out": 0.001}, "none for validation"),
        ({"hold_out": 0.999}, "none for calibration"),
        ({"hold_out": 0.2, "validation": tmp_path / "x.npz"}, "not both"),
    ):
        with pytest.raises(InputError, match=words):
            workspace.set_data(**arguments).result()
    assert held_out() == [15, 4, 1]


def test_the_command_lists_any_samples_of_any_class_by_name(tmp_path):
    project, folder = tmp_path / "p.wbproj", class_folders(tmp_path / "set", list(map(str, range(10))), each=5)
    (tmp_path / "names.txt").write_text("\n".join(WORDS))
    workbench("new", classifier(tmp_path / "n.onnx"), "-o", project)
    options = ["--hold-out", 0.4, "--preprocess", "unit", "--class-names", tmp_path / "names.txt"]
    workbench("data", project, "--calibration", folder, *options)
    found = workbench("samples", project, "--of", "calibration", "--class", "seven", "--start", 1, "--json")
    assert found["classes"] == [{"name": name, "label": label, "count": 3} for label, name in enumerate(WORDS)]
    assert found["total"] == 3
    assert [(each["index"], each["name"][:2], each["label"]) for each in found["samples"]] == [
        (22, "7/", 7),
        (23, "7/", 7),
    ]
    assert "Showing 1 to 5 of 20 validation samples." in workbench("samples", project, "--count", 5).stdout


def test_folders_that_are_not_the_networks_classes_still_have_names_and_a_bad_file_spoils_nothing(workspace, tmp_path):
    folder = class_folders(tmp_path / "set", ["cat", "dog"], each=2)
    workspace.set_source(classifier(tmp_path / "n.onnx"))
    workspace.set_data(validation=folder, preprocess="unit", class_order="ignore").result()
    (folder / "dog" / "1_0.png").write_text("no longer a picture")
    listed = workspace.list_samples("validation", of_class="dog").result().samples
    assert [(each.class_name, each.label, bool(each.png), each.remark) for each in listed] == [
        ("dog", None, False, "It cannot be read as an image."),
        ("dog", None, True, ""),
    ]
    with pytest.raises(InputError, match="Did you mean 'dog'"):
        workspace.list_samples("validation", of_class="dogs").result()
    with pytest.raises(InputError, match="no calibration data"):
        workspace.list_samples("calibration").result()


def test_a_table_is_listed_as_it_is_written_with_the_use_of_each_column(workspace, tmp_path):
    (tmp_path / "log.csv").write_text("Run 4\nnote;v;x;v\nstart;1,5;2,25;7\nend;3,5;4,75;8\n", "utf-16")
    workspace.set_source(write_network(tmp_path / "n.onnx", POLICY))
    choices = workspace.table_columns(tmp_path / "log.csv").result()
    assert [(each.name, each.first_cells[0]) for each in choices.columns] == [("2", "1,5"), ("x", "2,25"), ("4", "7")]
    assert choices.values == ("obs[0]", "obs[1]")
    workspace.set_data(validation=tmp_path / "log.csv", columns=["x", "2"]).result()
    listed = workspace.list_samples("validation", start=1).result()
    assert (listed.headings, listed.goes_to) == (("note", "v", "x", "v"), ("", "obs[1]", "obs[0]", ""))
    assert [(each.name, each.cells) for each in listed.samples] == [("line 4", ("end", "3,5", "4,75", "8"))]
