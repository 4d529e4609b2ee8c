"""A weight's statistics, values and picture."""

import ml_dtypes
import numpy as np
import pytest

from tests.support import network, workbench, write_network
from workbench import InputError
from workbench.network.describe import weights
from workbench.network.describe.weights import view_weight

HOLDER = "g (float[1] x) => (float[1] y) { [holder] h = lab.Holder(x, w, b) [bare] y = Relu(h) }"


def viewed(folder, array, start=(0, 0), name="w"):
    return view_weight(network(folder, HOLDER, {"w": array, "b": [7.0]}, domains=["lab"]), "holder", name, start)


def test_statistics_are_of_the_whole_and_values_of_a_part(tmp_path, monkeypatch):
    monkeypatch.setattr(weights, "_CHUNK", 1000)
    array = np.random.default_rng(0).normal(3, 2, (300, 40, 3, 3)).astype(np.float32)
    array[0, 0], array[1, 0, 0] = 0, (np.nan, np.inf, -np.inf)
    view, finite = viewed(tmp_path, array, (290, 95), None), array[np.isfinite(array)].astype(float)
    found = view.statistics
    assert (found.count, found.zeros, found.non_finite) == (array.size, 9, 3)
    assert (found.low, found.high) == (finite.min(), finite.max())
    assert (found.mean, found.deviation) == pytest.approx((finite.mean(), finite.std()), rel=1e-12)
    assert list(found.histogram) == np.histogram(finite, 64)[0].tolist()
    assert (view.table_size, view.values.shape) == ((300, 360), (10, 256))
    assert (view.column_title(95), view.values[0, 0]) == ("10, 1, 2", array[290, 10, 1, 2])
    assert view.caption.startswith("Filters 290 to 299 from top to bottom, and input channels 10 to 33 across.")


def test_filters_are_pictures_in_their_colours_and_signs(tmp_path):
    filters = np.zeros((2, 3, 12, 12), np.float32)
    filters[0, 0, 0], filters[1, 2, :, 0] = 1, -5
    picture = viewed(tmp_path, filters).picture
    assert picture.shape == (12, 25, 4)
    assert picture[0, 5].tolist() == [255, 128, 128, 255]  # The first filter's top row is red.
    assert picture[5, 13].tolist() == [128, 128, 0, 255]  # The second's left column lacks blue.
    assert not picture[:, 12, 3].any()
    negative, zero, positive, nan = viewed(tmp_path, [[-2.0, 0.0, 2.0, np.nan]]).picture[0].astype(int)
    assert negative[2] > negative[0] and positive[0] > positive[2] and len(set(zero[:3])) == 1 and nan[1] > nan[0]


@pytest.mark.sweep(10)
@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.int8, np.uint8, np.int64, np.bool_])
@pytest.mark.parametrize("shape", [(), (5,), (2, 1, 3), (2, 2, 1, 1), (2, 2, 2, 2, 2)], ids=str)
def test_any_type_and_rank_is_shown(tmp_path, dtype, shape):
    view = viewed(tmp_path, np.ones(shape, dtype))
    assert (view.statistics.mean, view.statistics.histogram) == (1, (np.prod(shape),))
    assert view.values.ravel().tolist() == [1] * view.statistics.count
    assert view.picture.dtype == np.uint8 and view.picture.size


def test_what_cannot_be_shown_is_refused_with_the_choices(tmp_path):
    with pytest.raises(InputError, match=r"has no row 2\.\nGive one from 0 to 1"):
        viewed(tmp_path, np.ones((2, 3)), (2, 0))
    with pytest.raises(InputError, match="holds no real numbers"):
        viewed(tmp_path, np.ones((0, 3)))
    with pytest.raises(InputError, match="weight of holder"):
        viewed(tmp_path, np.ones(2), name="bias")


def test_the_command_shows_a_weight(tmp_path):
    source = write_network(tmp_path / "n.onnx", HOLDER, {"w": [[1.0, 2.0], [3.0, 6.0]], "b": [7.0]}, domains=["lab"])
    workbench("new", source, "-o", project := tmp_path / "n.wbproj")
    found = workbench("weights", project, "holder", "--row", 1, "--json")
    assert (found["values"], found["statistics"]["mean"], found["tensor"]["name"]) == ([[3, 6]], 3, "w")
    assert "has no weights" in workbench("weights", project, "bare", status=2).stderr
