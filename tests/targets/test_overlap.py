"""Many batches in one call, of which a GPU copies one while it computes another."""

import runpy
import sys

import numpy as np
import pytest

from tests.bundle.helpers import answer_of, cmake, engine_of, run
from tests.targets.test_contract import skip_unless_it_runs
from tests.targets.vulkan.helpers import assert_valid, probed, validation_layers  # noqa: F401
from tests.targets.vulkan.standin import standin
from workbench.measure.latency import TimedEngine
from workbench.measure.overlap import overlapped_ms
from workbench.targets.registry import TARGETS

pytestmark = pytest.mark.usefixtures("validation_layers")
NETWORK = """g (float[N,{width}] x, int64[N] ids) => (float[N,{width}] y, float[N,1] gain) {{
    gain = Gather(table, ids) a = Mul(x, gain) y = Relu(a) }}"""
TABLE = {"table": np.arange(1.0, 6)[:, None]}
# Large ones cross the bus on a queue of their own, and are copied by several threads.
SMALL, LARGE = 5, 300_001
CALLER = """#include <stdio.h>
#include "network_session.h"
int main(void) {
  float x[3][2][5] = {{{0}}}, y[3][2][5], gains[3][2];
  int64_t ids[3][2] = {{0, 1}, {2, 3}, {4, 0}};
  const void *inputs[] = {x, ids};
  void *outputs[] = {y, gains};
  network_session *session;
  if (network_open(&session, ".", 0)) return 1;
  for (int n = 0; n < 6; ++n) x[n / 2][n % 2][4] = 10.0f * (float)n;
  if (network_predict_batches(session, 0, inputs, outputs)) return 2;
  if (network_predict_batches(session, 3, inputs, outputs)) return 3;
  for (int n = 0; n < 6; ++n) printf("%g ", y[n / 2][n % 2][4] + gains[n / 2][n % 2]);
  ids[1][1] = 9;
  if (network_predict_batches(session, 3, inputs, outputs)) puts(network_error(session));
  network_close(session);
  return 0;
}
"""


def built_for(name, folder, width):
    skip_unless_it_runs(TARGETS[name])
    return engine_of(folder, NETWORK.format(width=width), TABLE, name, batch=2, autotune=False)


def samples(count, width):
    generator = np.random.default_rng(count)
    return {"x": generator.standard_normal((count, width), np.float32), "ids": generator.integers(0, 5, count)}


@pytest.mark.parametrize("width", [SMALL, LARGE])
@pytest.mark.parametrize("name", ["vulkan", "cudnn"])
def test_each_batch_gets_its_own_answer_and_a_bad_index_leaves_the_engine_sound(tmp_path, name, width):
    built = built_for(name, tmp_path, width)
    with built.open() as runner:
        for count in (1, 2, 7):
            given = samples(2 * count, width)
            stacked = {key: array.reshape(count, 2, *array.shape[1:]) for key, array in given.items()}
            for place in {0, count - 1}:
                wrong = stacked["ids"].copy()
                wrong[place, 1] = 5
                with pytest.raises(ValueError, match="index"):
                    runner.engine.run_batches(stacked | {"ids": wrong}, count)
            actual = runner.engine.run_batches(stacked, count)
            for key, expected in answer_of(built, given).items():
                np.testing.assert_array_equal(actual[key].reshape(expected.shape), expected)
        with pytest.raises(ValueError, match="8"):
            runner.engine.run_batches(stacked, 8)
        one = samples(2, width)
        np.testing.assert_array_equal(runner.run(one)["y"], answer_of(built, one)["y"])
        if width == SMALL:
            assert overlapped_ms(TimedEngine(runner, one, None), run_ms=10) > 0


@pytest.mark.sweep(1)
@pytest.mark.parametrize("name", ["vulkan", "c", "cudnn"])
def test_a_bundle_runs_many_batches_in_python_and_in_c(tmp_path, name):
    built, given = built_for(name, tmp_path, SMALL), samples(7, SMALL)
    built.export(bundle := tmp_path / "bundle", form="library")
    actual = runpy.run_path(str(bundle / "run.py"))["Network"]().predict(given)
    for key, expected in answer_of(built, given).items():
        np.testing.assert_array_equal(actual[key], expected)
    (bundle / "predict.c").write_text(CALLER)
    cmake(bundle)
    printed = run("build/predict", cwd=bundle)
    assert printed.startswith("1 22 63 124 205 51 ") and "index" in printed


def test_large_batches_take_the_queue_for_copies_where_there_is_one(tmp_path):
    built, given = built_for("vulkan", tmp_path, LARGE), samples(9, LARGE)
    if not probed().devices[0].is_software:
        pytest.skip("a real GPU has such a queue, and needs no stand-in")
    script = f"""import numpy as np, pathlib; from workbench_resources.vulkan.engine import Engine
given = {{key: array[:8].reshape(4, 2, *array.shape[1:]) for key, array in np.load("in.npz").items()}}
np.save("y.npy", Engine(pathlib.Path({str(built.folder)!r})).run_batches(given, 4)["y"])"""
    np.savez(tmp_path / "in.npz", **given)
    assert_valid(printed := run(sys.executable, "-c", script, cwd=tmp_path, env=standin("gpu", "copier")))
    assert printed.count("A buffer is for both queues.") == 2
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy").reshape(8, -1), answer_of(built, given)["y"][:8])
