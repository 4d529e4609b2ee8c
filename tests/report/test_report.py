import csv
import subprocess
import sys
from html.parser import HTMLParser

import pytest

from tests.measured_project import NARROW, SOURCE, WIDE
from tests.support import workbench
from workbench import InputError, WorkbenchError, Workspace
from workbench.base import formatting
from workbench.explain.phrases import roughly

WITHOUT_QT = """
import sys
sys.modules["PySide6"] = sys.modules["pyqtgraph"] = None
from workbench.cli.main import main
main()
"""


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(path.read_text("utf-8"))
        self.text = " ".join(self.texts)
        self.charts = [attributes["aria-label"] for tag, attributes in self.tags if tag == "svg"]

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.texts.append(data)


def rows_of(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_the_report_holds_the_results_needs_no_qt_and_keeps_names_as_text(measured):
    before = measured.read_bytes()
    subprocess.run([sys.executable, "-c", WITHOUT_QT, "report", measured], check=True)
    page, workspace = Page(measured.with_name("net-report.html")), Workspace(measured)
    assert measured.read_bytes() == before
    assert page.charts == [
        *("Accuracy against latency", "Latency", "Distribution", "Trace"),
        *("Latency", "Throughput", "Memory", "Time per layer", "Roofline"),
    ]
    expected = [WIDE, NARROW, SOURCE, "Rename y to <u>scores", workspace.recommendation.sentences[0]]
    for engine in workspace.engines:
        expected += [formatting.duration(engine.latency.p50_ms), formatting.percent(engine.accuracy.agreement)]
        expected += [engine.environment.system, *engine.environment.versions.values()]
        expected += [reason.text for reason in workspace.explanation(engine.name).reasons]
    assert [text for text in expected if text not in page.text] == []
    assert not {tag for tag, _ in page.tags} & {"script", "b", "i", "u", "img", "link"}
    assert all(attributes.get("href", "#").startswith("#") for _, attributes in page.tags)
    assert str(measured.parent) not in page.text


def test_the_report_and_the_charts_give_each_engine_its_grade(graded, tmp_path):
    with Workspace(graded) as workspace:
        page = Page(workspace.report(tmp_path / "report.html").result())
        grades = {engine.name: (engine.grade.quality, engine.grade.reason) for engine in workspace.engines}
        assert [quality for quality, _ in grades.values()] == ["good", "poor"]
        for chart in ("trade-off", "latency", "distribution", "trace"):
            rows = rows_of(workspace.save_chart(chart, tmp_path / f"{chart}.csv").result())
            assert {row["Series"]: (row["Quality"], row["Reason"]) for row in rows} == grades
            assert ">ort-cpu-int8 (poor)</text>" in workspace.save_chart(chart, tmp_path / "c.svg").result().read_text()
    assert [row["Best trade-off"] for row in rows_of(tmp_path / "trade-off.csv")] == ["yes", "no"]
    texts = [text.strip() for text in page.texts if text.strip()]
    for name, badge in (("ort-cpu-fp32", "✓ Good"), ("ort-cpu-int8", "✕ Poor")):
        assert (name, badge, grades[name][1]) in zip(texts, texts[1:], texts[2:], strict=False)


def test_a_chart_is_written_as_csv_from_the_command_line(measured, tmp_path):
    workbench("chart", measured, "layers", "-o", tmp_path / "layers.csv", "--engine", "ort-cpu-fp32")
    rows, (engine, _) = rows_of(tmp_path / "layers.csv"), Workspace(measured).engines
    (time,) = (heading for heading in rows[0] if heading.startswith("Time"))
    total = sum(float(row[time]) for row in rows) / (1000 if "µs" in time else 1)
    assert total == pytest.approx(engine.profile.layers_ms, rel=1e-4)
    assert any(row["Name"].startswith(f"'{WIDE}") for row in rows)


def test_results_of_weights_that_have_changed_are_history_and_not_the_engines(measured, tmp_path):
    with Workspace(measured) as workspace:
        times = {engine.name: engine.latency.p50_ms for engine in workspace.engines}
        with measured.with_name(SOURCE).open("ab") as source:
            source.write(b"\x32\x01x")  # The model's doc_string.
        page = Page(workspace.report(tmp_path / "report.html").result())
        assert (page.charts, page.texts.count("Stale")) == ([], 2)
        with pytest.raises(
            WorkbenchError, match=r"no current measurements for the latency chart.\nRun `workbench bench`"
        ):
            workspace.save_chart("latency", tmp_path / "now.csv").result()
        rows = rows_of(workspace.save_chart("latency", tmp_path / "past.csv", history=True).result())
    (time,) = (heading for heading in rows[0] if heading.startswith("Median"))
    found = {row["Series"].partition(",")[0]: float(row[time]) / (1000 if "µs" in time else 1) for row in rows}
    assert found == pytest.approx(times, rel=1e-4)


def test_a_project_whose_files_have_gone_still_gives_its_report(measured, tmp_path):
    alone = measured.rename(tmp_path / "alone.wbproj")
    with Workspace(alone) as workspace:
        page = Page(workspace.report(tmp_path / "report.html").result())
    assert "Roofline" in page.charts and "Which GPU" not in page.text


def test_bad_requests_say_what_to_do_and_write_nothing(measured, tmp_path):
    (tmp_path / "folder.html").mkdir()
    with Workspace(measured) as workspace:
        for job, kind, words in (
            (workspace.report(measured), InputError, "End it in .html"),
            (workspace.report(tmp_path / "folder.html"), InputError, "is a folder"),
            (workspace.report(measured / "report.html"), InputError, "Cannot write"),
            (workspace.save_chart("rooflin", tmp_path / "a.svg"), InputError, "Did you mean 'roofline'"),
            (workspace.save_chart("trace", tmp_path / "a.png"), InputError, "End it in .svg or .csv"),
            (workspace.save_chart("trace", tmp_path / "a.svg", engines="nope"), InputError, "no engine named"),
            (workspace.save_chart("roofline", tmp_path / "a.svg", engines="ort-cpu-int8"), WorkbenchError, "explain"),
        ):
            with pytest.raises(kind, match=words):
                job.result()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["folder.html", "project"]


def test_a_table_of_data_is_not_written_over(workspace, tmp_path):
    (table := tmp_path / "samples.csv").write_text("0,0,0.1,0\n" * 4)
    workspace.set_source("sample:cartpole").result()
    workspace.set_data(validation=table).result()
    with pytest.raises(InputError, match="holds the project's data"):
        workspace.save_chart("latency", table).result()


def test_a_project_with_no_engines_reports_its_estimates(workspace, tmp_path):
    workspace.set_source("sample:cartpole").result()
    page, found = Page(workspace.report(tmp_path / "report.html").result()), workspace.estimate().result()
    assert "no engines yet" in page.text and found.label in page.text
    row = page.texts[page.texts.index("T4") + 1 :][:6]
    assert (row[1], row[2]) == (f"{roughly(found.of('T4', 'fp32').ms)} l", formatting.ABSENT)
