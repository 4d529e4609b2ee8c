import numpy as np
import pytest

from tests.data.test_datasets import scan, takes
from workbench import InputError
from workbench.data.loading import open_dataset, open_samples
from workbench.data.preprocessing import PRESETS
from workbench.data.spans import differences_between

ROWS = [[0.5, -1250.25, 3], [1e-3, 2, -4]]


def read(tmp_path, content, **shapes):
    (tmp_path / "t.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return open_samples(str(tmp_path / "t.csv"), takes(**(shapes or {"x": (3,)})), PRESETS["unit"])


@pytest.mark.parametrize(
    "content",
    [
        "0.5,-1250.25,3\n1e-3,2,-4",
        "a;b;c\r\n0,5;-1.250,25;3\r\n1,00E-03;2;-4\r\n;;\r\n".encode("cp1252"),
        "a\tb\tc\n0.5\t\u22121250.25\t3\n0.001\t2\t-4\n".encode("utf-16"),
        'sep=,\nRun of 12 May,,\n\n"a","b","c"\n"0.5","-1,250.25","3"\n0.001, 2, (4)\nTotal,1,2\n'.encode("utf-8-sig"),
        ",0,1,2\n0,0.5,-1250.25,3\n1,0.001,2,-4\n",
        "time_s,a,b,c,note\n0.1,0.5,-1250.25,3,fine\n0.2,0.001,2,-4,\n",
        "x_2,action,x_0,x_1\n3,9,0.5,-1250.25\n-4,9,0.001,2\n",
        "x_2,x_0,x_1\nm,m/s,rad\n3,0.5,-1250.25\n-4,0.001,2\n",
        "id,a,b,c\np,0.5,-1250.25,3\nq,0.001,2,-4\nMax,0.5,2,3\n",
        "# a b c\n5.000e-01 -1.25025e+03 3.0\n1.000e-03 2.0 -4.0\n",
    ],
)
def test_observations_from_any_spreadsheet(tmp_path, content):
    samples = read(tmp_path, content)
    np.testing.assert_allclose(samples.read(0, samples.count)["x"], ROWS, rtol=1e-6)


def test_columns_go_to_several_inputs_and_to_labels(tmp_path):
    samples = read(tmp_path, "v,label,u1,u2\n1,2,3,4\n", u=(2,), v=(1,))
    assert {name: array.tolist() for name, array in samples.read(0, 1).items()} == {"u": [[3, 4]], "v": [[1]]}
    assert samples.labels.tolist() == [2]


def test_one_column_of_decimals(tmp_path):
    assert read(tmp_path, "speed\n0.5\n2.25\n", x=(1,)).read(0, 2)["x"].tolist() == [[0.5], [2.25]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,b,c,d\n1,2,3,4", r"4 columns of numbers \(a, b, c, d\), but the network takes 3"),
        ("1;2;3\n1,250;2;3", "line 2 .* the comma in 1,250 could mark decimals or thousands"),
        ("1,2,3\n4,five,6\n7,8,9", "line 2 .* column 2 holds 'five'"),
        ("a,b,c,label\n1,2,3,0\n1,2,3,\n", "the label of line 3 is not"),
        ("a,b,c\n", "no rows of numbers"),
        (b"PK\x03\x04", "is a workbook"),
    ],
)
def test_a_table_that_is_unclear_is_refused(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content)


def test_rows_with_gaps_are_named_by_line_and_can_be_left_out(tmp_path):
    read(tmp_path, "a,b,c\n1,2,3\n4,,6\n7,NaN,9\n\n1,1,inf\n2,2,2\n4.5,,\n")
    dataset = scan(tmp_path / "t.csv", takes(x=(3,)))
    assert [item.name for item in dataset.skipped] == ["line 3", "line 4", "line 6", "line 8"]
    samples = open_dataset(dataset, takes(x=(3,)), PRESETS["unit"])
    assert (samples.read(0, dataset.count)["x"].tolist(), samples.name_of(1)) == ([[1, 2, 3], [2, 2, 2]], "line 7")


def test_two_tables_whose_columns_are_in_different_orders_are_told(tmp_path):
    (warning,) = differences_between(read(tmp_path, "a,b,c\n1,2,3"), read(tmp_path, "c,b,a\n3,2,1"))
    assert "in the order a, b, c, but the validation table's in c, b, a" in warning
