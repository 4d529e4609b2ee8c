import pytest

from tests.compiler.networks import NETWORKS, Net, prepared
from tests.compiler.passes.helpers import after, table_of
from tests.compiler.random_graphs import random_graph
from workbench.compiler.ir.printer import text_of
from workbench.compiler.pipeline import PASSES, compile_network, dump_to
from workbench.jobs.reporter import Reporter


@pytest.mark.parametrize("name", ["recurrent", "encoder", "detection_head", "quantized"])
def test_the_interpreter_agrees_with_onnx_runtime_after_every_pass(name):
    assert after("fuse_loops", NETWORKS[name]())


@pytest.mark.sweep(3)
@pytest.mark.parametrize("seed", range(300, 400))
def test_every_pass_on_random_graphs(seed):
    assert after("fuse_loops", random_graph(seed), tolerance=1e-4)


def dense_layers(count, name):
    net = Net()
    x = net.input("x", [4])
    for _ in range(count):
        x = net.Relu(net.dense(x, 4, 4, name=name))
    return prepared(net.finish(x), 2)


def logged(model):
    class Log(Reporter):
        is_verbose = True

        def log(self, line):
            lines.append(line)

    lines = []
    compile_network(model, table_of(), dump_to(Log()))
    return lines


def test_a_program_prints_with_one_line_for_each_operation():
    assert text_of(compile_network(dense_layers(1, "dense"), table_of()).program).splitlines() == [
        '%0: float32[2, 4] = input "x"',
        "%1: float32[2, 4] = MatMul(x=float32[2, 4] %0[4*i0 + i1], weights=float32[4, 4] @0[4*i0 + i1],"
        ' epilogue=max(add(total, @1[i1]), 0))  # "dense", "relu"',
        'output "relu" = %1: float32[2, 4]',
    ]


def test_a_verbose_job_logs_what_each_pass_changes_with_names_as_plain_text():
    lines = logged(dense_layers(1, 'a\n\x1b[2J"b'))
    headings = [line for line in lines if not line.startswith(" ")]
    assert [line.split()[2] for line in headings] == [f"{name}:" for name in ("lower", *(p.__name__ for p in PASSES))]
    assert "IR after match_norm: 4 operations, unchanged" in headings
    assert sum(line.startswith("  + ") and "epilogue=" in line for line in lines) == 1
    assert all(line.isprintable() for line in lines) and any(r'"a\n\u001b[2J\"b"' in line for line in lines)
    assert dump_to(Reporter()) is None


def test_the_log_of_a_long_network_is_cut_short():
    lines = logged(dense_layers(150, "dense"))
    assert lines[0] == "IR after lower: 451 operations" and lines[401] == "  and 53 more lines"
