"""What the generated code promises a C program, and the bundle around it."""

import importlib.util
import re
import shutil
import sys
import threading
from itertools import product

import numpy as np
import pytest

from tests.compiler.networks import NETWORKS, Net, assert_close, example_of, policy, prepared
from tests.targets.c.helpers import QEMU, STRICT, Built, in_int8, need, run
from workbench.base.errors import InputError, WorkbenchError
from workbench.base.records import parse_settings
from workbench.jobs.reporter import Reporter
from workbench.targets.c.backend import CBackend, compile_for
from workbench.targets.c.generate import generate
from workbench.targets.c.instructions import INSTRUCTIONS, Cpu, host_family
from workbench.targets.c.spec import COptions
from workbench_resources.c.engine import Engine


def awkward():
    net = Net()
    x = net.Relu(net.same(net.input("in */ put ??/", [16, 12, 12]), 16, 16, name="<b>/* first\n"))
    x = net.Flatten(net.GlobalAveragePool(net.same(x, 16, 16, group=16, name="层\\")))
    return net.finish(net.Softmax(net.dense(x, 16, 5), name="class"), net.ArgMax(x, axis=1, name="CLASS"))


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    folder, model = tmp_path_factory.mktemp("c"), awkward()
    built = Built(model, folder / "engine", c_name="lane_keeper", weights="file", threads=2)
    built.export(folder / "bundle", [example_of(model, 1, seed) for seed in range(2)])
    return folder / "bundle"


@pytest.mark.sweep(1)
@pytest.mark.parametrize("compiler", ["clang -std=c99", "g++ -x c++ -std=c++11", "clang++ -x c++ -std=c++17"])
def test_other_compilers_have_no_warning(bundle, compiler):
    need(compiler.split()[0])
    run(*compiler.split(), *STRICT, "-fsyntax-only", "lane_keeper.c", "example.c", "self_test.c", cwd=bundle)


def compilers():
    """Each that this machine has for each instruction set, so that a sample of them runs."""
    for instructions, compiler in product(INSTRUCTIONS.values(), ("gcc", "clang", "g++", "clang++")):
        is_cpp, family = "++" in compiler, instructions.family or host_family()
        command, gnu = [compiler, *(["-x", "c++"] if is_cpp else ["-std=c99"])], "g++" if is_cpp else "gcc"
        if family != host_family():
            gnu = f"{family}-linux-gnu-{gnu}"  # Clang takes its headers too.
            command = [*command, f"--target={family}-linux-gnu"] if "clang" in compiler else [gnu, *command[1:]]
        if shutil.which(gnu) and shutil.which(command[0]):
            yield pytest.param(instructions.name, command, id=f"{compiler}-{instructions.name}")


@pytest.mark.sweep(1)
@pytest.mark.parametrize("name", ["mobile_blocks", "residual_blocks", "encoder", "recurrent"])
@pytest.mark.parametrize(("instructions", "command"), list(compilers()))
def test_every_instruction_set_compiles_with_no_warning(tmp_path, instructions, command, name):
    model, cpu, options = NETWORKS[name](), Cpu(INSTRUCTIONS[instructions]), COptions(weights="file")
    model = in_int8(model) if name == "residual_blocks" else prepared(model, 1)
    generate(compile_for(model, options, cpu, None, Reporter()), tmp_path, options, cpu)
    run(*command, *STRICT, "-O2", "-c", "network.c", cwd=tmp_path)


def test_it_has_no_mutable_global_and_needs_only_mathematics_and_memory_copies(bundle, tmp_path):
    need("nm")
    run(
        "cc",
        "-std=c99",
        *STRICT,
        "-O2",
        "-fno-pic",
        "-fno-stack-protector",
        "-c",
        bundle / "lane_keeper.c",
        cwd=tmp_path,
    )
    symbols = re.findall(r"(\w) (\S+)$", run("nm", "lane_keeper.o", cwd=tmp_path).stdout, re.MULTILINE)
    assert {kind for kind, _ in symbols} <= set("TtRrU")
    assert {name for kind, name in symbols if kind == "U"} <= {"memcpy", "memset", "memcmp", "expf"}
    assert {name for kind, name in symbols if kind == "T"} == {
        f"lane_keeper_{name}" for name in ("init", "run", "run_steps", "use_threads", "status_text", "index_error")
    }


def test_two_networks_link_into_one_program_and_refuse_misuse(bundle, tmp_path):
    Built(policy((4, 8, 2)), tmp_path, c_name="second", instructions="portable")
    (tmp_path / "main.c").write_text("""
        #include <stdio.h>
        #include "lane_keeper.h"
        #include "second.h"
        static char one[LANE_KEEPER_ARENA_BYTES], two[SECOND_ARENA_BYTES];
        static double wrong[LANE_KEEPER_WEIGHT_FILE_BYTES / 8];
        int main(void) {
          float x[4] = {0}, y[2];
          puts(second_status_text(second_run(two, x, y)));
          puts(second_status_text(second_init(two, sizeof two - 1, NULL, 0)));
          puts(lane_keeper_status_text(lane_keeper_init(one, sizeof one, wrong, sizeof wrong)));
          puts(lane_keeper_status_text(lane_keeper_run(one, NULL, NULL, NULL)));
          return second_init(two, sizeof two, NULL, 0) || second_run(two, x, y);
        }
    """)
    run("cc", f"-I{bundle}", "main.c", "second.c", bundle / "lane_keeper.so", "-lm", cwd=tmp_path)
    lines = run("./a.out", cwd=tmp_path).stdout.splitlines()
    expected = (
        "second_init has not succeeded",
        "smaller than SECOND_ARENA_BYTES",
        "not the whole weights.bin",
        "has not",
    )
    assert all(words in line for words, line in zip(expected, lines, strict=True))


def test_arenas_run_side_by_side(bundle):
    examples = [example_of(awkward(), 1, seed) for seed in range(3)]
    results = [[] for _ in examples]

    def repeat(inputs, outputs):
        engine = Engine(bundle)
        outputs.extend(engine.run(inputs) for _ in range(300))

    threads = [
        threading.Thread(target=repeat, args=(x, outputs)) for (x, _), outputs in zip(examples, results, strict=True)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    for (_, expected), outputs in zip(examples, results, strict=True):
        assert_close(outputs[0], expected, 1e-5)
        assert all(np.array_equal(each["class"], outputs[0]["class"]) for each in outputs) and len(outputs) == 300


def test_the_bundle_builds_tests_itself_and_keeps_a_rate(bundle, tmp_path):
    need("cmake")
    copy = shutil.copytree(bundle, tmp_path / "bundle")
    run("cmake", "-S", ".", "-B", "build", f"-DCMAKE_C_FLAGS={' '.join(STRICT)}", cwd=copy)
    run("cmake", "--build", "build", cwd=copy)
    run("ctest", "--test-dir", "build", "--output-on-failure", cwd=copy)
    assert re.search(r"5 ticks at 200 Hz: .*worst latency [\d.]+ us", run("build/example", 200, 5, cwd=copy).stdout)
    assert int(run("build/example", 1e9, 20, cwd=copy).stdout.split("missed deadlines")[1]) > 20
    assert "Usage" in run("build/example", "fast", cwd=copy, status=2).stderr

    (copy / "lane_keeper.so").write_bytes(b"for another machine")
    inputs, expected = example_of(awkward(), 1)
    assert_close(Engine(copy).run(inputs), expected, 1e-5)
    if host_family() == "x86_64" and "avx" in Engine(copy).description["instructions"] and shutil.which("qemu-x86_64"):
        refusal = run("qemu-x86_64", "-cpu", "Nehalem", "build/self_test", cwd=copy, status=3)
        assert "This CPU does not have AVX" in refusal.stderr

    np.save(copy / "vectors" / "output_0.npy", np.load(copy / "vectors" / "output_0.npy") * np.float32(1.01))
    assert "FAILED" in run("build/self_test", cwd=copy, status=1).stdout
    shutil.rmtree(copy / "build")
    with pytest.raises(RuntimeError, match="another kind of machine"):
        Engine(copy)


def test_the_example_counts_every_period_of_a_stop_and_keeps_its_grid(bundle, tmp_path):
    # Time passes only in sleeps and by 0.1 us a reading. The third sleep, towards 30 ms, ends 1.005 s late.
    (tmp_path / "clock.h").write_text("""
        #include <stdio.h>
        static double now;
        static int naps;
        double wb_seconds(void) { return now += 1e-7; }
        void wb_nap(double seconds) {
          now += seconds + 1.005 * (++naps == 3);
          fprintf(stderr, "%.0f ", 1000 * now);
        }
    """)
    run("cc", "-DWB_TIMING_H", "-include", "clock.h", bundle / "example.c", bundle / "lane_keeper.so", cwd=tmp_path)
    done = run(tmp_path / "a.out", 100, 7, cwd=bundle)
    assert done.stdout.endswith("missed deadlines 100\n")
    assert float(re.search(r"due to done ([\d.]+) us", done.stdout)[1]) == pytest.approx(1_004_800, abs=5)
    assert done.stderr.split() == ["10", "20", "1035", "1040", "1050"]


def test_damaged_weights_are_refused(bundle, tmp_path):
    copy = shutil.copytree(bundle, tmp_path / "bundle")
    words = np.fromfile(copy / "weights.bin", np.uint32)
    damaged = [words ^ (np.arange(len(words)) == at).astype(np.uint32) for at in (10, len(words) // 2, len(words) - 1)]
    for content in (*damaged, np.concatenate([words[:16], words[:15:-1]])):
        content.tofile(copy / "weights.bin")
        with pytest.raises(RuntimeError, match=r"weights\.bin is damaged"):
            Engine(copy)


def test_weights_of_several_megabytes_pass_their_checksum(tmp_path):
    model = policy((1100, 1100, 2))
    inputs, expected = example_of(model, 1)
    assert_close(Built(model, tmp_path, instructions="portable").run(inputs), expected, 1e-4)
    assert (tmp_path / "weights.bin").stat().st_size > 2**22


def test_it_cross_compiles_with_a_toolchain_file(tmp_path):
    need("cmake", "aarch64-linux-gnu-gcc", "qemu-aarch64")
    model, bundle = policy((5, 40, 3)), tmp_path / "bundle"
    Built(model, tmp_path / "engine", instructions="neon-dot").export(bundle, [example_of(model, 1)])
    run("cmake", "-S", ".", "-B", "build", "-DCMAKE_TOOLCHAIN_FILE=host/aarch64-linux.cmake", cwd=bundle)
    run("cmake", "--build", "build", "--target", "self_test", cwd=bundle)
    run("ctest", "--test-dir", "build", "--output-on-failure", cwd=bundle)
    older = run(*QEMU, "-cpu", "cortex-a53", "build/self_test", cwd=bundle, status=3)
    assert "does not have NEON with dot products" in older.stderr


def test_the_report_names_each_layer_and_the_totals(bundle):
    page = (bundle / "report.html").read_text(encoding="utf-8")
    assert "&lt;b&gt;/* first" in page and "Depthwise 3×3" in page and "Matrix-vector" in page
    totals = dict(re.findall(r"<dt>(\w+)</dt><dd>(?:at most )?[\d.]+ k?B([\w ]*)</dd>", page))
    assert totals == {"Flash": f" on {host_family()}", "RAM": "", "Stack": f" on {host_family()}"}
    assert "-fstack-usage" in page
    arena = re.search(r"ARENA_BYTES (\d+)", (bundle / "lane_keeper.h").read_text(encoding="utf-8"))[1]
    assert f"arena of {int(arena):,} bytes" in page


def test_an_engine_for_another_cpu_is_built_and_says_why_it_does_not_run(tmp_path):
    other = next(entry for entry in INSTRUCTIONS.values() if not entry.runs_here)
    built = Built(policy((4, 2)), tmp_path, instructions=other.name)
    assert built.outcome.ran_on == "" and f"does not have {other.title}" in built.outcome.run_note
    with pytest.raises(WorkbenchError, match=f"needs {other.title}"):
        built.open()


@pytest.mark.sweep(1)
@pytest.mark.skipif(not importlib.util.find_spec("ziglang"), reason="needs the ziglang wheel")
@pytest.mark.parametrize("instructions", ["avx512-vnni", "avx2-vnni", "neon-dot", "auto", "portable"])
def test_the_ziglang_wheel_serves_where_there_is_no_compiler(tmp_path, monkeypatch, instructions):
    monkeypatch.setenv("PATH", "")
    monkeypatch.delenv("CC", raising=False)
    model = policy((5, 40, 3)) if instructions == "portable" else NETWORKS["mobile_blocks"]()
    inputs, expected = example_of(model, 1)
    assert CBackend().probe().versions["compiler"].startswith("ziglang")
    if instructions in ("auto", "portable"):
        assert_close(Built(model, tmp_path, instructions=instructions).run(inputs), expected, 1e-5)
    else:
        Built(model, tmp_path, "int8", samples=inputs, instructions=instructions)
    assert (tmp_path / "network.so").is_file()
    assert "at most" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_with_no_compiler_at_all_it_says_how_to_get_one(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    monkeypatch.delenv("CC", raising=False)
    monkeypatch.setitem(sys.modules, "ziglang", None)
    assert not CBackend().probe().can_build
    with pytest.raises(WorkbenchError, match="pip install ziglang"):
        Built(policy((4, 2)), tmp_path)


@pytest.mark.parametrize("setting", ["c_name=2fast", "c_name=math", "c_name=wb_x", "instructions=sse", "threads=0"])
def test_bad_options_are_refused(setting):
    with pytest.raises(InputError, match=setting):
        parse_settings(COptions, dict([setting.split("=")]), "c")
