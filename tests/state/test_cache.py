"""A key-value cache gives what the whole text at once does, on every target that takes one."""

import ctypes
import shutil

import numpy as np
import pytest

from tests.bundle.helpers import PASSED, cmake, imported, octave, run, self_test, vendor_root
from tests.bundle.java.running import java, needs_jdk, printed_by
from tests.state.networks import DECODER, decoder, logits_of, tied
from tests.state.test_engines import engine_on
from tests.targets.engines import build
from tests.targets.ort_cuda.test_backend import gpu  # noqa: F401
from tests.targets.tensorrt.conftest import board, rtx  # noqa: F401
from workbench import InputError, WorkbenchError
from workbench.compiler.ir.program import Loop
from workbench.compiler.pipeline import compile_network
from workbench.network.passes.simplify import fold_at_batch, simplify
from workbench.network.shapes.extents import Extent
from workbench.targets.blockers import find_blockers
from workbench.targets.c.instructions import Cpu, instructions_named
from workbench.targets.c.kernels.table import kernel_table
from workbench.targets.registry import target_named
from workbench_resources.native import pointers

TARGETS = [
    "ort-cpu",
    "c",
    "ort-cuda on a stand-in",
    "tensorrt on a stand-in",
    *(pytest.param(name, marks=pytest.mark.gpu) for name in ("cudnn", "ort-cuda", "tensorrt-rtx")),
]
TEXT = np.random.default_rng(0).integers(0, 11, (2, 10))


def in_pieces(runner, text, *cuts):
    return np.concatenate([runner.run({"input_ids": piece})["logits"] for piece in np.split(text, cuts, 1)], 1)


@pytest.mark.parametrize("target", TARGETS)
def test_a_prompt_and_single_tokens_fill_the_cache_up_to_its_limit(request, tmp_path, target):
    expected = logits_of(path := decoder(tmp_path), TEXT)
    with engine_on(request, target, tied(path, limit=10), tmp_path, batch=2).open() as runner:
        np.testing.assert_allclose(in_pieces(runner, TEXT[:, :8], 1, 6, 7), expected[:, :8], atol=1e-4)
        with pytest.raises(InputError, match="holds 8 of at most 10 positions"):
            runner.run({"input_ids": TEXT[:, :3]})
        if "tensorrt-rtx" not in target and target != "ort-cuda":  # Their lookups on a GPU check no index.
            with pytest.raises(WorkbenchError, match=r"(?i)index|indices"):
                runner.run({"input_ids": np.array([[1], [99]])})
        np.testing.assert_allclose(in_pieces(runner, TEXT[:, 8:]), expected[:, 8:], atol=1e-4)
        with pytest.raises(InputError, match="only be reset together"):
            runner.reset(1)
        one = {"input_ids": TEXT[:, :1]}
        assert len(runner.time(one, 25)) == 25 and runner.profile(one, 12)
        runner.reset()
        np.testing.assert_allclose(in_pieces(runner, TEXT[::-1], 4), expected[::-1], atol=1e-4)


@pytest.mark.sweep(2)
@pytest.mark.parametrize(
    "change",
    [
        ("[B,S]", "[B,1]"),
        ("present_value = Concat<axis=-2>(past_value, v)", "u = Concat<axis=2>(past_value, v) present_value = Abs(u)"),
    ],
    ids=["steps of one token", "more than an append"],
)
@pytest.mark.pool("state")
def test_other_forms_of_cache_on_c(request, tmp_path, change):
    text = DECODER.replace(*change)
    model = tied(decoder(tmp_path, text), limit=10)
    found = []
    for target in ("ort-cpu", "c"):
        with engine_on(request, target, model, tmp_path / target, batch=2).open() as runner:
            found.append(in_pieces(runner, TEXT, *range(1, 10)))
    np.testing.assert_allclose(*found, atol=1e-4)


def test_no_loop_copies_the_past_even_for_grouped_heads(tmp_path):
    model = fold_at_batch(simplify(tied(decoder(tmp_path), limit=10)), 2)
    program = compile_network(model, kernel_table(Cpu(instructions_named("portable")))).program
    kept = program.state
    readers = [each for each in program.operations if set(each.reads) & set(kept.held)]
    assert [each.title for each in readers] == ["Attention"]
    writers = [each for each in program.operations if each.writes in kept.renewed]
    assert len(writers) == 2 and all(isinstance(each, Loop) for each in writers)
    assert all(isinstance(x.count, Extent) and kept.growth.length not in x.count.sizes for x in kept.renewed)


@pytest.fixture(scope="module")
def portable(tmp_path_factory):
    folder, options = tmp_path_factory.mktemp("decoder"), {"autotune": False, "instructions": "portable"}
    return build(tied(decoder(folder), limit=10), target_named("c"), folder / "engine", **options)


def test_a_bundle_tests_steps_and_prompts_and_counts_its_cache(portable, tmp_path):
    portable.export(bundle := tmp_path / "bundle")
    lines = self_test(bundle)
    assert lines[-1] == PASSED and any(line.startswith("At 1 x 3") for line in lines)
    network = imported(bundle).load().network
    found = network.predict({"input_ids": TEXT[:1, :9]})["logits"]
    np.testing.assert_allclose(found, logits_of(decoder(tmp_path), TEXT[:1, :9]), atol=1e-4)
    with pytest.raises(ValueError, match="no room for 2 more"):
        network.predict({"input_ids": TEXT[:, :1]})
    assert network.cache_length == 9


@pytest.mark.sweep(1)
@pytest.mark.parametrize("target", ["c", "ort-cpu", pytest.param("cudnn", marks=pytest.mark.gpu)])
@pytest.mark.pool("state")
def test_the_library_refuses_a_step_past_the_limit_and_keeps_its_cache(request, tmp_path, target):
    options = [f"-DONNXRUNTIME_ROOT={vendor_root('ONNXRUNTIME_ROOT')}"] if target == "ort-cpu" else []
    engine = engine_on(request, target, tied(path := decoder(tmp_path), limit=10), tmp_path)
    engine.export(bundle := tmp_path / "bundle", form="library")
    cmake(bundle, *options)
    assert PASSED in run("build/self_test", cwd=bundle)
    if archives := list(bundle.glob("build/*.a")):
        run(
            "cc",
            "-shared",
            "-o",
            "build/libnetwork_session.so",
            "-Wl,--whole-archive",
            *archives,
            "-Wl,--no-whole-archive",
            "-lm",
            cwd=bundle,
        )
    library, session = ctypes.CDLL(str(bundle / "build" / "libnetwork_session.so")), ctypes.c_void_p()
    assert library.network_open(ctypes.byref(session), bytes(bundle), 0) == 0

    def step(tokens):
        ids, shape, logits = np.array(tokens), np.array([1, len(tokens)]), np.zeros((len(tokens), 11), np.float32)
        room = (ctypes.c_size_t * 1)(logits.size)
        return library.network_predict_shaped(
            session, pointers([ids]), pointers([shape]), pointers([logits]), room, None
        ), logits

    assert step(TEXT[0, :8])[0] == 0 and step(TEXT[0, :3])[0] != 0 and library.network_cache_length(session) == 8
    np.testing.assert_allclose(step(TEXT[0, 8:])[1], logits_of(path, TEXT[0])[0, 8:], atol=1e-4)
    library.network_close(session)


@needs_jdk
@pytest.mark.pool("state")
def test_java_passes_its_own_test_and_counts_its_cache(portable, tmp_path):
    portable.export(bundle := tmp_path / "bundle", form="java", package="net")
    cmake(bundle)
    statements = "engine.predict(new Shaped<>(new long[] {1, 2, 3}, 1, 3)); System.out.println(engine.cacheLength());"
    assert printed_by(bundle, statements) == ["3"]
    assert PASSED in java(bundle, "net.SelfTest")


@pytest.mark.skipif(not shutil.which("mkoctfile"), reason="needs GNU Octave with mkoctfile")
@pytest.mark.pool("state")
def test_the_mex_function_passes_its_own_test(portable, tmp_path):
    portable.export(bundle := tmp_path / "bundle", form="mex", package="net")
    assert PASSED in "".join(octave(bundle, "report = evalc('build_mex')")["report"])


def test_a_target_of_fixed_sizes_names_the_cache_as_its_blocker(tmp_path):
    (found,) = find_blockers(tied(decoder(tmp_path), limit=10), target_named("vulkan"))
    assert found.layer == "past_key" and "a cache that grows" in found.reason
