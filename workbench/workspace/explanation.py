"""What can be said of an engine's speed and memory, from the results that a project holds."""

from collections.abc import Iterator

from workbench.base.formatting import duration
from workbench.explain.bottlenecks import limit_reasons, tensor_core_reasons
from workbench.explain.footprint import memory_reasons
from workbench.explain.results import Explanation, Reason, Roofline
from workbench.explain.speedup import WiderEngine, causes, verdict
from workbench.jobs.devices import kind_of
from workbench.measure.comparison import compare
from workbench.precision.formats import FORMATS
from workbench.project.file import Project
from workbench.targets.engine_spec import EngineSpec
from workbench.workspace.status import Engine, engine_of, roofline_in


def explanation_of(project: Project, spec: EngineSpec) -> Explanation:
    engine = engine_of(project, spec)
    roofline, reasons = roofline_in(project.results, engine.key), list[Reason]()
    if roofline:
        reasons += limit_reasons(roofline, is_gpu=kind_of(spec.device).is_gpu)
        reasons += tensor_core_reasons(roofline)
    reasons += _precision_reasons(project, engine, roofline)
    if engine.memory:
        reasons += memory_reasons(engine.memory, spec.batch, engine.batch_curve)
    if engine.profile:
        text = engine.profile.adding_up
        if roofline and roofline.overhead_ms:
            text += f" On the roofline, {duration(roofline.overhead_ms, 2)} is taken off each step."
        reasons.append(Reason(topic="profile", text=text))
    return Explanation(engine=spec.name, roofline=roofline, reasons=reasons)


def wider_engines(project: Project, engine: Engine) -> list[Engine]:
    """Those that are built, and differ from it in having a wider precision, up to fp32."""
    own = engine.spec
    alike = filter(own.is_comparable_to, project.recipe.engines)
    return [
        other
        for other in (engine_of(project, spec) for spec in alike)
        if other.build
        and other.spec.options.get("threads") == own.options.get("threads")
        and FORMATS[own.precision].bits < FORMATS[other.spec.precision].bits <= FORMATS["fp32"].bits
    ]


def rival_of(project: Project, engine: Engine) -> Engine | None:
    """The fastest of those, among the ones that were timed as it was."""
    if (own := engine.latency) is None:
        return None
    timed = [
        (other.latency.p50_ms, other)
        for other in wider_engines(project, engine)
        if other.latency and (other.latency.device, other.latency.threads) == (own.device, own.threads)
    ]
    return min(timed, key=lambda entry: entry[0])[1] if timed else None


def _precision_reasons(project: Project, engine: Engine, roofline: Roofline | None) -> Iterator[Reason]:
    precision, other = engine.spec.precision, rival_of(project, engine)
    if FORMATS[precision].is_full or engine.build is None or engine.latency is None:
        return
    if other is None or other.latency is None:
        text = f"To see what {precision} gains, build the engine in fp32 too, and time the two together."
        yield Reason(topic="precision", text=text)
        yield from causes(precision, roofline, "fp32", None) if roofline else ()
        return
    theirs = roofline_in(project.results, other.key)
    rival = WiderEngine(other.name, other.spec.precision, compare(engine.latency, other.latency))
    yield verdict(precision, rival)
    if roofline is None:
        return
    found = causes(
        precision, roofline, rival.precision, theirs if theirs and theirs.device == roofline.device else None
    )
    yield from found
    if not found and rival.comparison.verdict != "faster":
        text = f"No step stands out: the kernels for {precision} gain little on layers of these shapes."
        yield Reason(topic="precision", text=text)
