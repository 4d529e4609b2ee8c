"""Regression from tables, arrays and label files, and classes from tables."""

import numpy as np
import pytest

from tests.training.data.support import names_in, photo, save, scanned, signature
from workbench import InputError

POLICY = signature((2,), (1,))


def table(path, headings, line="{a},{b},{y}"):
    rows = (line.format(i=i, a=i / 4, b=(7 * i) % 10 + 0.5, y=i / 4 - (7 * i) % 10 - 0.5) for i in range(20))
    path.write_text("\n".join([headings, *rows]))
    return path


def check_difference(split):
    for side in split.open():
        rows = side.rows(range(side.count))
        np.testing.assert_array_equal(rows.targets[:, 0], rows.inputs["input"][:, 0] - rows.inputs["input"][:, 1])


@pytest.mark.parametrize(
    ("headings", "line", "given"),
    [
        ("obs_0,obs_1,action", "{a},{b},{y}", {}),
        ("step,target,speed,angle", "{i},{y},{a},{b}", {}),
        ("speed,angle,label", "{a},{b},{y}", {}),
        ("input_1,torque,input_0", "{b},{y},{a}", {}),
        ("torque,speed,angle", "{y},{a},{b}", {"targets": ("Torque",)}),
        ("", "{b},{y},{a}", {"columns": ("3", "1")}),
    ],
)
def test_a_tables_targets_are_found_by_heading_or_named(tmp_path, headings, line, given):
    split = scanned(table(tmp_path / "log.csv", headings, line), POLICY, given=given)
    assert (split.summary.task, split.summary.keeps_classes, split.summary.validation_count) == ("values", True, 4)
    check_difference(split)
    values = split.open()[0].rows(range(16)).targets
    assert (*split.summary.target_mean, *split.summary.target_deviation) == pytest.approx((values.mean(), values.std()))


def test_a_validation_table_is_read_by_the_training_tables_headings(tmp_path):
    (tmp_path / "other.csv").write_text("angle;target;speed\n1,5;98,5;100\n2;48;50\n")
    split = scanned(table(tmp_path / "log.csv", "speed,angle,target"), POLICY, validation=tmp_path / "other.csv")
    assert names_in(split.open()[1]) == ["line 2", "line 3"]
    check_difference(split)


def test_a_table_that_leaves_a_doubt_or_has_a_gap_is_refused(tmp_path):
    path = table(tmp_path / "log.csv", "speed,angle,torque")
    with pytest.raises(InputError, match=r"(?s)do not show which columns.*--targets"):
        scanned(path, POLICY)
    with pytest.raises(InputError, match="Did you mean 'torque'"):
        scanned(path, POLICY, given={"targets": ("torqe",)})
    with pytest.raises(InputError, match="both an input and a target"):
        scanned(path, POLICY, given={"targets": ("angle",), "columns": ("1-2",)})
    path.write_text(path.read_text() + "\n1,2,\n3,4,5")
    with pytest.raises(InputError, match="line 22 has no value in column 3"):
        scanned(path, POLICY, given={"targets": ("3",)})


def test_a_column_of_words_gives_classes(tmp_path):
    rows = "".join(f"{index}.5,{index * 7 % 5},{'large' if index > 3 else 'small'}\n" for index in range(10))
    (tmp_path / "iris.csv").write_text(f"length,width,species\n{rows}")
    split = scanned(tmp_path / "iris.csv", signature((2,), (3,)))
    found = split.open()[0].rows(range(8))
    assert split.summary.classes == ("large", "small")
    assert found.targets.tolist() == (found.inputs["input"][:, 0] < 4).tolist()
    (tmp_path / "iris.csv").write_text(f"length,width,species\nabout 1,0.5,small\n{rows}")
    with pytest.raises(InputError, match="line 2 has no number in column 1"):
        scanned(tmp_path / "iris.csv", signature((2,), (3,)))
    (tmp_path / "iris.csv").write_text(f"length,width,species,place\n{rows}".replace("e\n", "e,x\n"))
    with pytest.raises(InputError, match=r"(?s)The inputs leave species, .*--targets"):
        scanned(tmp_path / "iris.csv", signature((2,), (3,)))


def test_arrays_give_values_from_one_file_or_from_a_folder(tmp_path):
    inputs = np.random.default_rng(0).integers(0, 50, (20, 2)).astype(np.float32)
    np.savez(tmp_path / "both.npz", input=inputs, targets=inputs[:, 0] - inputs[:, 1])
    (tmp_path / "apart").mkdir()
    np.save(tmp_path / "apart/input.npy", inputs)
    np.save(tmp_path / "apart/scores.npy", inputs[:, :1] - inputs[:, 1:])
    for place in ("both.npz", "apart"):
        check_difference(scanned(tmp_path / place, POLICY))
    np.savez(tmp_path / "short.npz", input=inputs, targets=np.zeros(19))
    with pytest.raises(InputError, match="has shape 19, but there are 20 samples"):
        scanned(tmp_path / "short.npz", POLICY)


def test_pictures_with_values_are_never_moved(tmp_path):
    for index in range(5):
        save(photo(index), tmp_path / f"p{index}.png")
    (tmp_path / "labels.csv").write_text("file,angle\n" + "".join(f"p{i}.png,{i / 2 - 1}\n" for i in range(5)))
    training = scanned(tmp_path, signature((3, 16, 16), (1,))).open()[0]
    rows = training.rows(range(4), "photos")
    assert rows.targets[:, 0].tolist() == [int(name[1]) / 2 - 1 for name in names_in(training)]
    np.testing.assert_array_equal(rows.inputs["input"], training.rows(range(4)).inputs["input"])
