from tests.compiler.networks import compiled, policy, prepared
from workbench.compiler.report import REPORT_FILE, Row, row_of, write_report


def test_names_are_text_and_never_markup(tmp_path):
    name = "<b>&bold</b>"
    write_report(tmp_path, name, {name: name}, [Row((name, name), name, name, 1, 0, 4, 4, 0.5)], [name])
    page = (tmp_path / REPORT_FILE).read_text(encoding="utf-8")
    assert "<b>" not in page
    assert page.count("&lt;b&gt;&amp;bold&lt;/b&gt;") == 9


def test_a_dense_layer_counts_two_operations_for_each_weight():
    loop = compiled(prepared(policy((6, 10)), 1)).program.operations[-1]
    row = row_of(loop, "loop", "fp32", loop.flops)
    # Each output then has a bias, a tanh, a scale and a shift.
    assert (row.operations, row.weight_bytes, row.read_bytes, row.written_bytes) == (2 * 60 + 4 * 10, 4 * 90, 24, 40)
