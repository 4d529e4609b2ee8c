"""Threads that share one engine get their own results, and an index out of range is an error in every form."""

import runpy
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.bundle.helpers import engine_of, imported, octave, run
from workbench.network.reference.evaluator import Reference

NETWORK = """g (int64[1,64] ids) => (float[1,64,128] y) {
    a = Gather(table, ids) b = MatMul(a, w) c = Tanh(b) d = MatMul(c, w) e = Tanh(d) y = MatMul(e, w) }"""
PROGRAM = """#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include "network_session.h"
static network_session *session;
static float alone[4][NETWORK_OUTPUT_0_ELEMENTS];
static int wrong[4];
static int predict(int64_t id, float *y) {
  int64_t ids[NETWORK_INPUT_0_ELEMENTS];
  const void *inputs[] = {ids};
  void *outputs[] = {y};
  for (size_t n = 0; n < NETWORK_INPUT_0_ELEMENTS; ++n) ids[n] = id;
  return network_predict(session, inputs, outputs);
}
static void *work(void *count) {
  const int number = (int)((int *)count - wrong);
  float y[NETWORK_OUTPUT_0_ELEMENTS];
  for (int run = 0; run < 400; ++run) wrong[number] += predict(number, y) || memcmp(y, alone[number], sizeof y);
  return NULL;
}
int main(void) {
  pthread_t threads[4];
  if (network_open(&session, ".", 0)) return 1;
  for (int n = 0; n < 4; ++n) if (predict(n, alone[n])) return 1;
  for (int n = 0; n < 4; ++n) pthread_create(&threads[n], NULL, work, &wrong[n]);
  for (int n = 0; n < 4; ++n) pthread_join(threads[n], NULL);
  printf("%d wrong\\n", wrong[0] + wrong[1] + wrong[2] + wrong[3]);
  printf("status %d: ", predict(99999, alone[0]));
  puts(network_error(session));
  network_close(session);
}
"""


def made(folder, target, form):
    generator = np.random.default_rng(0)
    weights = {"table": generator.normal(size=(50, 128)), "w": generator.normal(size=(128, 128)) / 11}
    engine = engine_of(folder, NETWORK, weights, target)
    engine.export(folder / "bundle", form=form, package="net")
    return engine, folder / "bundle"


@pytest.fixture(scope="module")
def of_c(tmp_path_factory):
    return made(tmp_path_factory.mktemp("threads"), "c", "mex")


def test_four_threads_on_one_network_get_their_own_results(of_c):
    engine, bundle = of_c
    network, reference = runpy.run_path(str(bundle / "run.py"))["Network"](), Reference(engine.model)

    def largest_error(number):
        given = {"ids": np.full((1, 64), number)}
        expected = reference.run(given)["y"]
        return max(np.abs(network.predict(given)["y"] - expected).max() for _ in range(400))

    with ThreadPoolExecutor(4) as pool:
        assert max(pool.map(largest_error, range(4))) < 1e-4


def test_four_threads_on_one_c_session_get_their_own_results_and_a_bad_index_fails(of_c):
    _, bundle = of_c
    (bundle / "threads.c").write_text(PROGRAM)
    run("cc", "threads.c", "network_session.c", bundle / "network.so", "-pthread", "-o", "threads", cwd=bundle)
    wrong, refusal = run("./threads", cwd=bundle).splitlines()
    assert wrong == "0 wrong" and refusal.startswith("status 1: ") and "index" in refusal


@pytest.mark.parametrize("target", ["c", "ort-cpu"])
def test_a_bad_index_is_bad_input_in_python(of_c, tmp_path, target):
    _, bundle = of_c if target == "c" else made(tmp_path, target, "python")
    np.savez(tmp_path / "in.npz", ids=np.full((1, 64), 99_999))
    said = run(sys.executable, bundle / "run.py", "--input", "in.npz", "--output", "out.npz", cwd=tmp_path, status=2)
    assert ("index" in said or "indices" in said) and not (tmp_path / "out.npz").exists()
    if target == "ort-cpu":
        with pytest.raises(ValueError, match="99999"):
            imported(bundle).predict(np.full(64, 99_999))


@pytest.mark.skipif(not shutil.which("mkoctfile"), reason="needs GNU Octave with mkoctfile")
def test_a_bad_index_is_an_error_of_the_mex_function(of_c):
    left = octave(of_c[1], "build_mex; fault = refusal(@() net(99999 * ones(64, 1))); after = size(net(ones(64, 1)))")
    assert "index" in left["fault"][0] and left["after"].tolist() == [[64, 128]]
