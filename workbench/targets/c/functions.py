"""The C functions of a program's steps. Steps that differ only in their operands share one."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from workbench.compiler.ir.expressions import Buffer, Expression
from workbench.compiler.ir.program import Loop, Step
from workbench.compiler.render.c import C
from workbench.compiler.render.cpu_expressions import ScalarRenderer, VectorRenderer
from workbench.compiler.render.cpu_loops import render_cpu_loop
from workbench.compiler.render.dialect import literal
from workbench.compiler.render.names import comment
from workbench.compiler.render.templates import Templates
from workbench.compiler.schedule.cpu import map_vectors
from workbench.network.graph import Namer
from workbench.targets.c.convolution import Grid
from workbench.targets.c.packing import KernelCall
from workbench.targets.c.plans import Form
from workbench_resources import RESOURCES as ALL_RESOURCES

RESOURCES = ALL_RESOURCES / "c"
TEMPLATES = Templates(RESOURCES / "templates", literal=literal)
# Stands for a function's name until it is known whether the function is new.
_OWN_NAME = "@"


@dataclass(frozen=True)
class StepSource:
    title: str
    function: str
    arguments: tuple[str, ...]
    parts: int
    uses_vectors: bool = True


@dataclass(frozen=True)
class _GridSource:
    type: str
    zero: int = 0
    scale: float = 1.0


def _grid(grid: Grid | None, exists: bool = True) -> _GridSource:
    return (
        _GridSource("WB_QUANTIZED", grid.zero, grid.scale) if grid else _GridSource("WB_FLOAT" if exists else "WB_NONE")
    )


def _title(step: Step) -> str:
    return ", ".join(step.layers) or "Copy"


class Functions:
    """`address(buffer, element)` gives the text of a pointer."""

    def __init__(self, prefix: str, lanes: int, threads: int, address: Callable[[Buffer, int], str]) -> None:
        self.definitions: list[str] = []
        self.headers: set[str] = set()
        self._prefix, self._lanes, self._threads, self._address = prefix, lanes, threads, address
        self._names: dict[str, str] = {}
        self._namer = Namer()

    def source_of(self, step: Step) -> StepSource:
        title = _title(step)
        if isinstance(step, Loop):
            source = map_vectors(step, self._lanes, self._threads)
            body = render_cpu_loop(C, source)
            parameters = (
                f"{C.type_name(step.writes.dtype)} *WB_RESTRICT y",
                *(f"const {C.type_name(x.dtype)} *WB_RESTRICT {name}" for name, (x, _) in body.operands.items()),
                *["int part"] * (source.parts > 1),
            )
            text = TEMPLATES.text(
                "function.c", head=f"WB_FUNCTION void {_OWN_NAME}", parameters=parameters, lines=body.lines
            )
            arguments = [self._address(*operand) for operand in ((step.writes, 0), *body.operands.values())]
            arguments += ["part"] * (source.parts > 1)
            return StepSource(
                title, self._defined("loop", text, step), tuple(arguments), source.parts, source.uses_vectors
            )
        assert isinstance(step, KernelCall)
        arguments = [self._address(buffer, 0) if buffer else "NULL" for buffer in step.operands]
        return StepSource(title, self._layer(step), (*arguments, "part"), step.parts)

    def _defined(self, kind: str, text: str, step: Step | None = None) -> str:
        if "float16(" in text:
            self.headers.add("halves.h")
        if text not in self._names:
            name = self._names[text] = self._namer(f"{self._prefix}_{kind}")
            heading = f"/* {comment(_title(step))} */\n" if step else ""
            self.definitions.append(heading + text.replace(_OWN_NAME, name).rstrip())
        return self._names[text]

    def _instance(self, kind: str, *arguments: object) -> str:
        """Named by its arguments, so that networks in one translation unit share it."""
        words = [str(argument) for argument in arguments]
        name = "_".join(["wb", kind, *(re.sub("^WB_", "", word).lower() for word in words)])
        if name not in self._names:
            self._names[name] = name
            self.definitions.append(TEMPLATES.text("instances.c", kind=kind, function=name, arguments=words).rstrip())
        return name

    def _activation(self, expression: Expression) -> str:
        scalars = ScalarRenderer(C, {}, [])
        result = VectorRenderer(scalars, 0, self._lanes, "x").value(expression)
        lines, head = [*scalars.statements, f"return {result};"], f"static inline WB_TARGET wb_vector {_OWN_NAME}"
        return self._defined(
            "activation", TEMPLATES.text("function.c", head=head, parameters=["wb_vector x"], lines=lines)
        )

    def _layer(self, call: KernelCall) -> str:
        step, plan = call.convolution, call.plan
        self.headers.add(f"{plan.kernel}.h")
        form, residual, output = (
            {1: "WB_INT8", 2: "WB_INT16", 4: "WB_FP32"}[plan.form],
            _grid(step.residual_grid, bool(step.residual)),
            _grid(step.grid),
        )
        sums = "FLOAT" if plan.form == Form.FLOATS else "INTEGRAL_FLOAT" if plan.kernel == "depthwise" else "INTEGER"
        activate = self._activation(step.activation) if step.activation else "NULL"
        finish = (f"WB_{sums}_SUMS", residual.type, output.type, activate)
        # These two are compiled once for all shapes, and the others for each.
        is_general = plan.kernel in ("direct", "winograd")
        tile = plan.tile if plan.kernel == "winograd" else ()
        text = TEMPLATES.text(
            "conv.c",
            function=_OWN_NAME,
            call=call,
            input=_grid(step.x_grid),
            residual=residual,
            output=output,
            activate=activate,
            multiply=self._instance("gemm_panel", plan.vectors, form) if is_general else "NULL",
            finish="NULL" if plan.kernel == "matvec" else self._instance("epilogue", *finish),
            kernel=self._instance(plan.kernel, form, *tile) if is_general else f"wb_{plan.kernel}",
            arguments="" if is_general else f", {form}",
        )
        return self._defined(plan.kernel, text, call)
