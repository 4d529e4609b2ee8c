import numpy as np
import pytest

from workbench import InputError
from workbench.network.signature import Signature
from workbench.network.tensors import TensorInfo
from workbench.predict.typed_values import as_rows, flat_values, parse_value, parse_values


def signature(*inputs, **fields):
    tensors = [TensorInfo(name=name, dtype=dtype, shape=shape) for name, dtype, shape in inputs]
    return Signature(inputs=tensors, outputs=(), **fields)


@pytest.mark.parametrize(
    "text",
    [
        "0,1,-0.05,2",
        "0, 1, -0.05, 2,",
        " 0 1  -5e-2\n2\n",
        "[0 1; -0.05 2]",
        "[0,1;-0.05,2]",
        "0\t1\t−0,05\t2\r\n",
        "0; 1; -0,05; 2",
        "0 1 -0,05 2",
        "array([[ 0.  ,  1.  , -0.05,  2.  ]], dtype=float32)",
        "tensor([0., 1., -0.05, 2.])",
    ],
)
def test_a_list_as_people_paste_it(text):
    assert parse_values(text, 4) == (0, 1, -0.05, 2)


def test_a_spreadsheets_decimal_commas_are_never_taken_for_more_values():
    assert parse_values("0,5;0,25", 4) == (0.5, 0.25)
    assert parse_values("1,250\t0,5") == (1.25, 0.5)
    assert parse_values("1,250\t0.5") == (1250, 0.5)
    with pytest.raises(InputError, match="decimals or thousands"):
        parse_values("1,250\t3")


@pytest.mark.parametrize(
    ("text", "problem"),
    [("0,x,1", "Value 2 is 'x'"), ("0,,1", "Value 2 is empty"), ("1,nan", "not a finite"), ("1e999", "not a finite")],
)
def test_what_is_no_number_is_named_with_its_place(text, problem):
    with pytest.raises(InputError, match=problem):
        parse_values(text)


def test_one_value_takes_a_decimal_comma_unless_it_could_mark_thousands():
    assert parse_value("-0,25") == -0.25
    with pytest.raises(InputError, match="decimals or thousands"):
        parse_value("1,250")


def test_values_go_to_the_inputs_in_order_and_in_their_types():
    both = signature(("x", "float32", ("n", 2)), ("id", "int64", ("n", 1)))
    rows = as_rows([0.1, 2, 7], both)
    assert (rows["x"].dtype, rows["x"].shape, rows["id"].tolist()) == (np.float32, (1, 2), [[7]])
    assert flat_values(rows) == (0.1, 2, 7)
    for values, problem in (([1, 2], "2 values were given, but the network takes 3"), ([1, 2, 1.5], "Value 3 is 1.5")):
        with pytest.raises(InputError, match=problem):
            as_rows(values, both)
    with pytest.raises(InputError, match=r"Value 1 is 1e\+39"):
        as_rows([1e39, 0, 0], both)


def test_the_count_gives_an_open_axis_its_length():
    recurrent = signature(("x", "float32", ("T", 1, 2)), ("h", "float32", (1, 1, 3)), mixes_rows=True)
    rows = as_rows(range(11), recurrent)
    assert (rows["x"].shape, rows["h"].ravel().tolist()) == ((1, 4, 1, 2), [8, 9, 10])
    with pytest.raises(InputError, match=r"takes 3 \+ a multiple of 2"):
        as_rows(range(10), recurrent)
