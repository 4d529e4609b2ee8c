"""Finding the graph optimizations of ONNX Runtime that give a wrong result on a network.

The runtime fuses and removes layers when it loads a network, and a few of its rules also match graphs that only
resemble their pattern. The optimized session is compared with the reference. If they differ, the optimizers are
switched back on by halves, until only those are off without which the two agree.
"""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import onnx_ir as ir
import onnxruntime as ort

from workbench.base.errors import WorkbenchError
from workbench.network.reference.equivalence import EquivalenceCheck, expose, is_cheap
from workbench.network.reference.evaluator import CannotEvaluate, cpu_session, plain_reason, run_session, session_of

# By the names that the runtime logs them under. It passes over a name that it does not know. Where either of two would
# do, the later is left off, so those that prepare the graph for others come first.
_OPTIMIZERS = """
ConstantFolding ConstantSharing CommonSubexpressionElimination QDQS8ToU8Transformer QDQSelectorActionTransformer
NchwcTransformer NhwcTransformer Level1_RuleBasedTransformer Level2_RuleBasedTransformer
EliminateIdentity EliminateSlice UnsqueezeElimination EliminateDropout ExpandElimination CastElimination
PreShapeNodeElimination NoopElimination TransposeOptimizer TransposeOptimizer_CPUExecutionProvider
DivMulFusion FuseReluClip GemmSumFusion GemmTransposeFusion NotWhereFusion ConvAddFusion ConvMulFusion ConvBNFusion
Pad_Fusion MatMul_BatchNormalization_Fusion LabelEncoderFusion ClipQuantRewrite ReluQuantRewrite
DoubleQDQPairsRemover MatMulAddFusion ReshapeFusion SliceConcatToSpaceToDepthFusion QDQPropagationTransformer
WeightBiasQuantization WhereDummyDq GemmActivationFusion MatMulIntegerToFloatFusion DynamicQuantizeMatMulFusion
ConvActivationFusion ConvAddActivationFusion GeluFusionL1 GeluFusionL2 LayerNormFusionL1 LayerNormFusionL2
SimplifiedLayerNormFusion AttentionFusion EmbedLayerNormFusion GatherSliceToSplitFusion GatherToSliceFusion
MatmulTransposeFusion BiasGeluFusion GroupQueryAttentionFusion GroupQueryAttentionPreNormFusion SkipLayerNormFusion
BiasSkipLayerNormFusion FastGeluFusion QuickGeluFusion SwiGluFusion BiasSoftmaxFusion BiasDropoutFusion
MatMulScaleFusion MatMulActivationFusion MatMulNBitsFusion DQMatMulNBitsFusion QDQFinalCleanupTransformer
FuseFp16InitializerToFp32NodeTransformer
"""


def wrong_rewrites(
    path: Path, fixed: ir.Model, batch: int, switched_on: Sequence[str] = (), disabled: Sequence[str] = ()
) -> list[str]:
    """The optimizers to switch off, beyond `disabled`. `fixed` is the file's network at the batch size."""
    model = ir.load(path)
    # The runtime rewrites when it loads, the same for any batch, and a large network takes long to run at a large one.
    expectation = EquivalenceCheck(model, batch if is_cheap(fixed, 1) else min(batch, 2))
    if not expectation.is_known:
        return []
    # An inner tensor that is made an output can stop a fusion, so the file itself is run as well.
    expose(exposed := model.clone(), expectation.inner)

    def change_without(names: Sequence[str]) -> str | None:
        off = [*disabled, *names]
        try:
            change = expectation.change_by(partial(run_session, _loaded(path, switched_on, off)))
            if change is None and expectation.inner:
                session = session_of(exposed, ort.SessionOptions(), switched_on, off)
                change = expectation.change_by(partial(run_session, session))
        except CannotEvaluate as error:
            return error.problem
        return change

    if change_without([]) is None:
        return []
    suspects = [name for name in _OPTIMIZERS.split() if name not in disabled]
    if change := change_without(suspects):
        raise WorkbenchError(
            f"ONNX Runtime {ort.__version__} does not compute this network as it is written, with its optimizations "
            f"or without them: {change}",
            "Build it for another target, such as c.",
        )
    return _needed([], suspects, lambda names: change_without(names) is None)


def notes_on_rewrites(names: Sequence[str]) -> tuple[str, ...]:
    return tuple(f"ONNX Runtime's optimization {name} is off, since it gets this network wrong." for name in names)


def _loaded(path: Path, switched_on: Sequence[str], disabled: Sequence[str]) -> ort.InferenceSession:
    try:
        return cpu_session(path, None, switched_on, disabled)
    except Exception as error:  # The runtime's errors have no base class of their own.
        raise CannotEvaluate(f"it does not load: {plain_reason(error)}") from error


def _needed(others: list[str], group: list[str], is_right_without: Callable[[list[str]], bool]) -> list[str]:
    """The least part of `group` that must be off beside `others`, given that all of it is enough and none is not."""
    if len(group) == 1:
        return group
    first, second = group[: len(group) // 2], group[len(group) // 2 :]
    if is_right_without(others + second):
        return _needed(others, second, is_right_without)
    first = _needed(others + second, first, is_right_without)
    return first if is_right_without(others + first) else first + _needed(others + first, second, is_right_without)
