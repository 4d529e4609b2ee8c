"""Replacing a layer with a formula. It is parsed into a tree and turned into nodes, and never evaluated."""

import ast
import math
import warnings

import numpy as np
import onnx_ir as ir
from pydantic import Field

from workbench.base.errors import InputError
from workbench.base.limits import FORMULA, FORMULA_NESTING
from workbench.base.records import Record
from workbench.network.graph import computed_operands
from workbench.network.splice import Splice
from workbench.repair.per_channel import per_channel
from workbench.repair.replacement import Replacement, unless_elementwise

_OPERATORS = {ast.Add: "Add", ast.Sub: "Sub", ast.Mult: "Mul", ast.Div: "Div", ast.Pow: "Pow"}
_OF_ONE = "abs ceil cos erf exp floor log relu sigmoid sign sin softplus sqrt tanh"
_ARGUMENTS = {**dict.fromkeys(_OF_ONE.split(), 1), "min": 2, "max": 2, "clip": 3}
_NUMBERS = {"pi": math.pi, "e": math.e}
_GRAMMAR = (
    "Write it in x (x1, x2 for several inputs), numbers, [a, b] for a number per channel, + - * / ^, and "
    f"{', '.join(_ARGUMENTS)}. For example: 2*tanh(x)+1."
)


class FormulaSettings(Record):
    formula: str = Field(max_length=FORMULA.most, title="Formula", description=_GRAMMAR)


class Formula(Replacement[FormulaSettings]):
    name = "formula"
    title = "A formula"
    summary = "A function of each value, such as 2*tanh(x)+1."
    min_opset = 9  # Where Erf and Sign came.
    is_elementwise = True

    def refusal(self, node: ir.Node, model: ir.Model) -> str | None:
        operands = computed_operands(node)
        if len(operands) < 2 or len(node.outputs) != 1 or operands[0] is not node.inputs[0]:
            return unless_elementwise(node)
        are_floats = all(value.dtype is None or value.dtype.is_floating_point() for value in operands)
        return None if are_floats else "not all of its inputs are floating point"

    def apply(self, splice: Splice, model: ir.Model, settings: FormulaSettings) -> None:
        # MATLAB's spellings are taken too.
        text = settings.formula.strip().replace(".*", "*").replace("./", "/").replace(".^", "^").replace("^", "**")
        try:
            with warnings.catch_warnings(action="ignore"):
                tree = ast.parse(text, mode="eval").body
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            raise InputError(f"The formula '{settings.formula[:80]}' cannot be read.", _GRAMMAR) from error
        writer = _Writer(splice, text)
        result = writer.write(tree, 0)
        if not writer.has_read_input:
            raise InputError("The formula does not use the layer's input.", _GRAMMAR)
        splice.finish(result)


class _Writer:
    def __init__(self, splice: Splice, text: str) -> None:
        self._splice, self._text = splice, text
        self._inputs = {"x": splice.x} | {f"x{n}": value for n, value in enumerate(computed_operands(splice.layer), 1)}
        self.has_read_input = False

    def _is_bracketed(self, tree: ast.expr) -> bool:
        return self._text.encode()[: tree.col_offset].rstrip().endswith(b"(")

    def write(self, tree: ast.expr, depth: int) -> ir.Value:
        splice = self._splice
        if depth > FORMULA_NESTING.most:
            raise FORMULA_NESTING.passed("The formula is nested")
        if (number := _number(tree)) is not None:
            return splice.constant(number)
        match tree:
            case ast.Name(id=name) if name in self._inputs:
                self.has_read_input = True
                return self._inputs[name]
            case ast.List(elts=items) if items and all(_number(item) is not None for item in items):
                return splice.constant(per_channel("The list", tuple(_number(item) or 0 for item in items), splice.x))
            case ast.UnaryOp(op=ast.UAdd() | ast.USub() as sign, operand=inner):
                value = self.write(inner, depth + 1)
                return splice.add("Neg", value) if isinstance(sign, ast.USub) else value
            case ast.BinOp(op=ast.Pow(), right=ast.BinOp(op=ast.Pow()) as right) if not self._is_bracketed(right):
                raise InputError("The formula has a^b^c, which MATLAB and Python read differently.", "Add brackets.")
            case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATORS:
                return splice.add(_OPERATORS[type(op)], self.write(left, depth + 1), self.write(right, depth + 1))
            case ast.Call(func=ast.Name(id=name), args=given, keywords=[]) if _ARGUMENTS.get(name) == len(given):
                values = [self.write(argument, depth + 1) for argument in given]
                if name == "clip":
                    return splice.add("Min", splice.add("Max", *values[:2]), values[2])
                return splice.add(name.capitalize(), *values)
        raise InputError(f"The formula cannot use '{ast.get_source_segment(self._text, tree)}'.", _GRAMMAR)


def _number(tree: ast.expr) -> float | None:
    sign = 1
    if isinstance(tree, ast.UnaryOp) and isinstance(tree.op, ast.USub):
        sign, tree = -1, tree.operand
    match tree:
        case ast.Constant(value=int() | float() as value) if not isinstance(value, bool):
            return sign * float(value) if abs(value) <= float(np.finfo(np.float32).max) else None
        case ast.Name(id=name) if name in _NUMBERS:
            return sign * _NUMBERS[name]
    return None
