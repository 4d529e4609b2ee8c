"""Finding everything that keeps a network from building for a target, with the replacements that fit each layer.

There are three kinds of blocker: inputs with no fixed size, layers that no target takes, and layers that this target's
backend refuses. All are reported at once, under the names of the user's own layers.
"""

from functools import cached_property, lru_cache

import onnx_ir as ir

from workbench.base.errors import InputError
from workbench.network.findings import Finding, SlowLayer
from workbench.network.graph import (
    inputs_of,
    name_of,
    operand,
    rank_of,
    source_layers,
    state_of,
    static_shape,
    upstream_nodes,
)
from workbench.network.operators import MATLAB_AFFINE_LAYERS, MATLAB_DOMAIN, PLACEHOLDER, is_runtime_operator
from workbench.network.opsets import opset_needed, schema_at, schema_of
from workbench.network.passes.fold_constants import fold_constants
from workbench.network.passes.simplify import fold_at_batch, passes_left_out, simplify
from workbench.network.reference.definitions import definition_of
from workbench.network.shapes.inference import fix_batch, set_input_shape
from workbench.repair.catalogue import REPLACEMENTS, entries_for
from workbench.targets.backend import LayersRefused, load_backend
from workbench.targets.legalization import legalize_quantization
from workbench.targets.sizes import unsized_inputs
from workbench.targets.spec import Blocked, Target

# What an open size is taken to be, to tell the layers that wait for a size from those that no size would help.
_TRIAL_SIZE = 64


class _Examined:
    """What is the same for every target, and what each has answered. The window asks about them all in a row."""

    def __init__(self, network: ir.Model) -> None:
        # Nothing is built from this copy, and most networks have no blockers, so it is checked only if it has some.
        self._network, self._model = network, simplify(network, check=False)
        self.inputs = unsized_inputs(inputs_of(self._model))
        faulty = {node: found for node in self._model.graph.all_nodes() if (found := _finding_for(node, self._model))}
        self.common = [found for node, found in faulty.items() if not is_runtime_operator(node)]
        self.of_runtime = [found for node, found in faulty.items() if is_runtime_operator(node)]
        if not self.inputs:
            fix_batch(self._model, 1, keeps_ranges=True)
            fold_constants(self._model)
        self._by_target: dict[str, list[Finding]] = {}
        self.slow: dict[str, tuple[SlowLayer, ...]] = {}

    def refused_by(self, target: Target) -> list[Finding]:
        checker, backend = target.checked_as or target.name, load_backend(target)
        if checker not in self._by_target:
            model = _legalized(self._model, target)
            if is_unsized := not self.inputs and unsized_inputs(inputs_of(model), target):  # The layers get one size.
                fix_batch(model, 1)
                fold_constants(model)
            found = backend.check(model)
            self.slow[checker] = tuple(finding for finding in found if isinstance(finding, SlowLayer))
            found = [finding for finding in found if not isinstance(finding, SlowLayer)]
            if found and not is_unsized and (other := self._second_opinion) is not None:
                again = [each for each in backend.check(_legalized(other, target)) if not isinstance(each, SlowLayer)]
                layers = {finding.layer for finding in found}
                found = [finding for finding in again if not self.inputs or finding.layer in layers]
            self._by_target[checker] = found
        return self._by_target[checker]

    @cached_property
    def _second_opinion(self) -> ir.Model | None:
        """A copy without the faults that come from an open size or from simplifying. None if there can be none."""
        if not self.inputs:
            checked = None if self.common else fold_at_batch(simplify(self._network), 1)
            return checked if checked is not None and passes_left_out(checked) else None
        model = self._model.clone()
        try:
            for tensor in inputs_of(model):
                sizes = [size if isinstance(size, int) else _TRIAL_SIZE for size in tensor.shape or ()]
                set_input_shape(model, tensor.name, [1, *sizes[1:]] if tensor.has_open_batch else sizes)
            fold_constants(model)
        except InputError:  # At that size it is past a limit.
            return None
        return model


def _legalized(model: ir.Model, target: Target) -> ir.Model:
    legalize_quantization(model := model.clone(), target)
    return model


@lru_cache(maxsize=1)  # By identity: a working network is never changed in place.
def _examined(network: ir.Model) -> _Examined:
    return _Examined(network)


def find_blockers(network: ir.Model, target: Target, *, with_fused: bool = False) -> tuple[Finding, ...]:
    """All of them at once, one for each layer, in the network's order and with the replacements that fit.

    `with_fused` adds the fused and int8 layers of ONNX Runtime even where the target takes them. A repair takes those
    apart, since only standard layers can be quantized, trained and read by other programs.
    """
    examined = _examined(network)
    inputs, found = unsized_inputs(inputs_of(network), target, state_of(network)), list(examined.common)
    if not load_backend(target).takes_runtime_operators:
        found += examined.of_runtime
    elif with_fused:
        fused = {
            node.name for node in network.graph.all_nodes() if is_runtime_operator(node) and _is_fused(node, network)
        }
        found += [finding for finding in examined.of_runtime if finding.layer in fused]
    # A call of a local function can have several reasons. A layer with one of ours needs none from the target.
    reasons: dict[str, str] = {}
    for finding in found:
        if finding.reason not in (known := reasons.get(finding.layer, "")):
            reasons[finding.layer] = f"{known} {finding.reason}".strip()
    found += examined.refused_by(target)
    reasons = {finding.layer: finding.reason for finding in reversed(found)} | reasons
    layers = [
        _with_offers(node, network, reasons.pop(name_of(node)))
        for node in network.graph.all_nodes()
        if node.name in reasons
    ]
    others = {finding.layer: finding for finding in found if finding.layer in reasons}
    return tuple(({finding.layer: finding for finding in inputs} | others).values()) + tuple(layers)


def find_slow_layers(network: ir.Model, target: Target) -> tuple[SlowLayer, ...]:
    """The slowest first, at a batch of one."""
    (examined := _examined(network)).refused_by(target)
    return examined.slow[target.checked_as or target.name]


def _is_fused(node: ir.Node, network: ir.Model) -> bool:
    return any(REPLACEMENTS[name].refusal(node, network) is None for name in ("unfuse", "qdq"))


def with_replacements(refusal: LayersRefused, network: ir.Model) -> Blocked:
    nodes, lines = {node.name: node for node in network.graph.all_nodes()}, refusal.problem.splitlines()[:1]
    findings = [_with_offers(nodes[f.layer], network, f.reason) if f.layer in nodes else f for f in refusal.findings]
    for finding in findings:
        lines.append(f"  {finding.layer} ({finding.op}): {finding.reason}")
        lines += [f"    Replacements: {', '.join(finding.replacements)}."] if finding.replacements else []
    how = "Replace a layer on the Repair page, or with `workbench replace PROJECT LAYER --with NAME`."
    error = Blocked("\n".join(lines), f"{refusal.fix} {how}".strip())
    error.findings = tuple(findings)
    return error


def _with_offers(node: ir.Node, model: ir.Model, reason: str) -> Finding:
    entries = entries_for(node, model)
    if node.op_type == "If" and (deciding := _inputs_that_decide(node, model)):
        given = " ".join(f"{name}=VALUE" for name in deciding)
        reason += (
            f" Its branch depends only on {', '.join(map(repr, deciding))}. To keep one branch, make that a constant "
            f"on the Network page, or with `workbench constant PROJECT {given}`."
        )
    exact = [entry for entry in entries if entry.is_exact(node)]
    return Finding(
        layer=name_of(node),
        op=node.op_type,
        reason=reason,
        replacements=tuple(entry.name for entry in exact or entries),
        is_automatic=bool(exact),
    )


def _inputs_that_decide(choice: ir.Node, model: ir.Model) -> list[str]:
    """Those that an If's condition is computed from, if each is a single value and others would be left."""
    conditions = [value for value in choice.inputs if value is not None]
    read = {*conditions, *(value for node in upstream_nodes(conditions) for value in node.inputs)}
    deciding = [value for value in model.graph.inputs if value in read]
    are_settings = all(static_shape(value) in ((), (1,)) for value in deciding)
    return list(map(name_of, deciding)) if are_settings and len(deciding) < len(model.graph.inputs) else []


def _finding_for(node: ir.Node, model: ir.Model) -> Finding | None:
    reason = _why_no_target_takes(node, model)
    return None if reason is None else Finding(layer=source_layers(node)[0], op=node.op_type, reason=reason)


def _why_no_target_takes(node: ir.Node, model: ir.Model) -> str | None:
    op = node.op_type
    if (node.domain, op) == ("", "Gemm") and (rank := rank_of(operand(node, 0)) or 0) > 2:
        return f"Its input has {rank} dimensions, and Gemm takes two. MATLAB's first exporter wrote it so."
    if needed := opset_needed(node, model):
        return needed[1]
    if schema_of(node, model) is not None:
        return None
    if (node.domain, op) in MATLAB_AFFINE_LAYERS:
        return "No target has this MATLAB layer. It scales and shifts its input, which an affine layer does exactly."
    if (node.domain, op) == (MATLAB_DOMAIN, "MaxUnpool"):
        return "This is MATLAB's own unpooling operator, from before ONNX had one."
    if (node.domain, op) == (MATLAB_DOMAIN, PLACEHOLDER):
        if matlab_class := node.attributes.get_string("matlab_class"):
            return f"It is a {matlab_class}. The file holds its properties, but not the code that says what it does."
        return "MATLAB's exporter did not know this layer, and left a placeholder that does not say what it does."
    if is_runtime_operator(node):
        return f"{op} is one of ONNX Runtime's own operators, and not of the ONNX standard."
    if node.domain:
        return f"{op} is an operator of {node.domain}, not of the ONNX standard."
    if definition_of(node) or schema_at(node, 9):
        return f"ONNX has retired {op}, and runtimes are dropping it."
    return f"{op} is not an ONNX operator. It may be a plugin, or one of the training framework's own."
