import tracemalloc

import numpy as np
import pytest
from PIL import Image

from tests.precision.helpers import calibrated
from tests.support import network
from workbench import InputError
from workbench.data.loading import open_samples
from workbench.data.preprocessing import PRESETS
from workbench.data.samples import RandomSamples
from workbench.jobs.reporter import Reporter
from workbench.network.graph import signature_of
from workbench.network.shapes.inference import set_input_shape
from workbench.precision.calibration.calibrate import calibrate

DYNAMIC = "g (float[N,3,H,W] x) => (float[N,2,H,W] y) { a = Conv(x, w) y = Relu(a) }"
ONES = {"w": np.ones((2, 3, 1, 1))}


def extremes(model, folder, crop=False):
    samples = open_samples(str(folder), signature_of(model), PRESETS["none"], crop=crop)
    return calibrate(model, samples, Reporter())[-1].limits["minmax"], samples.notes


def test_memory_is_flat_in_the_number_of_samples(tmp_path):
    model, peaks = network(tmp_path, DYNAMIC.replace("H,W", "128,128"), ONES), []
    for count in (4, 4, 64):
        tracemalloc.start()
        calibrate(model, RandomSamples(signature_of(model), count), Reporter())
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < peaks[1] + 3 * 128 * 128 * 4  # Sixty more samples take less than one.


def test_arrays_of_different_sizes_calibrate_a_dynamic_network(tmp_path):
    (tmp_path / "set").mkdir()
    for name, shape, value in (("a", (3, 4, 6), 1), ("b", (1, 3, 9, 2), 5), ("c", (3, 8, 8), 2)):
        np.save(tmp_path / "set" / name, np.full(shape, value, float))
    model = network(tmp_path, DYNAMIC, ONES)
    assert extremes(model, tmp_path / "set") == ((3, 15), ())
    set_input_shape(model, "x", (1, 3, 8, 8))
    with pytest.raises(InputError, match="has been given the shape 3 × 8 × 8"):
        extremes(model, tmp_path / "set")
    assert extremes(model, tmp_path / "set", crop=True)[0] == (3, 15)


def test_images_keep_their_own_sizes_on_a_dynamic_network(tmp_path):
    for name, size, level in (("a.png", (5, 7), 10), ("b.png", (20, 3), 50)):
        Image.new("L", size, level).save(tmp_path / name)
    assert extremes(network(tmp_path, DYNAMIC, ONES), tmp_path)[0] == (30, 150)


def test_a_sample_that_turns_to_nan_inside_is_named(tmp_path):
    model = network(tmp_path, "g (float[N,1] x) => (float[N,1] y) { [root] y = Sqrt(x) }")
    with pytest.raises(InputError, match="'root' gives NaN for the sample row 2"):
        calibrated(model, [[1], [4], [-1]])


def test_channels_and_the_shown_histogram_describe_the_values(tmp_path):
    model = network(tmp_path, "g (float[N,2] x) => (float[N,2] y) { y = MatMul(x, w) }", {"w": np.eye(2)})
    found = calibrated(model, [[1, -8], [3, 0], [2, 2]]).ranges[0]
    assert (found.channels.lows, found.channels.highs, found.channels.means) == ((1, -8), (3, 2), (2, -2))
    assert (sum(found.histogram), found.histogram[0], found.histogram[-1]) == (5, 1, 1)
