"""The table of number formats agrees with ONNX's and NumPy's own definitions."""

from typing import get_args

import ml_dtypes
import onnx_ir as ir
import pytest

from workbench.precision.formats import FLOAT_OF_NUMPY_TYPE, FORMATS, PRECISIONS, Precision, lowest_first


def test_each_precision_has_a_row():
    assert get_args(Precision) == PRECISIONS


@pytest.mark.parametrize("row", FORMATS.values(), ids=FORMATS)
def test_a_row_names_one_type_and_its_size(row):
    dtype = ir.DataType[row.onnx_type].numpy()
    assert (dtype.name, dtype.itemsize) == (row.numpy_type, row.bytes)


@pytest.mark.parametrize("name", FLOAT_OF_NUMPY_TYPE.values())
def test_a_float_has_the_range_and_rounding_of_its_type(name):
    row = FORMATS[name]
    info = ml_dtypes.finfo(ir.DataType[row.onnx_type].numpy())
    assert (row.smallest, row.epsilon) == (float(info.smallest_subnormal), float(info.eps))
    assert 0.99 * float(info.max) < row.largest <= float(info.max)


def test_a_search_prefers_fewer_bits_and_then_finer_rounding():
    assert lowest_first(reversed(PRECISIONS)) == ["int8", "fp8", "fp16", "bf16"]
