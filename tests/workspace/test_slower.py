from tests.support import FIXTURES
from workbench.project.file import read_project
from workbench.workspace.status import engine_of


def test_int8_that_was_timed_slower_than_fp32_says_so_and_why():
    project = read_project(FIXTURES / "project_v1" / "policy.wbproj")
    (small,), timed = project.recipe.engines, project.results.latencies[-1]
    plain = small.changed(name="plain", precision="fp32", budget=None)

    def steady(ms):
        return timed.latency.changed(p50_ms=ms, interval_ms=(0.99 * ms, 1.01 * ms))

    def with_fp32_at(share):
        recipe = project.recipe.with_engine(plain)
        own = timed.changed(latency=steady(1))
        other = timed.changed(key=recipe.engine_key(plain), build_id="", latency=steady(share))
        return engine_of(
            project.changed(recipe=recipe, results=project.results.adding(own).adding(other)), small
        ).slower

    assert with_fp32_at(0.5).startswith("It takes 2.00 times as long as fp32. The network is so small (4.42 k multi")
    assert with_fp32_at(1.5) == ""
