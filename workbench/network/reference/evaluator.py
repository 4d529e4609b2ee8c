"""Evaluating a network as it is written, to have something to compare with.

An engine is the network after our simplification and a runtime's optimization. A reference that shared a rewrite with
it would share that rewrite's faults, so this one has neither. Layers in fp16 are computed in fp32, without the
rounding between them: the reference says what the network means, not what a GPU makes of it.
"""

import re
import tempfile
import weakref
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx_ir as ir
import onnxruntime as ort

from workbench.base.errors import WorkbenchError
from workbench.network.graph import STATE, signature_of
from workbench.network.reference.workarounds import apply_workarounds
from workbench.network.serialization import fits_one_message, write_onnx
from workbench.network.tensors import Array, Arrays

_LENT_TYPES = ir.DataType.FLOAT, ir.DataType.FLOAT16, ir.DataType.INT8, ir.DataType.UINT8
_SMALLEST_LENT = 2**16  # Bytes. Inference reads the values of small constants from the message.


class CannotEvaluate(WorkbenchError):
    """The reference runtime refuses this network, or these inputs."""


class Reference:
    """The whole network in ONNX Runtime on the CPU, each layer by its own kernel.

    With `optimized`, the runtime may fuse layers. That is faster, and only for callers that judge nothing by it.
    It keeps no state: a run that is given none is the first step of a sequence, and gives the state too.
    """

    def __init__(self, model: ir.Model, options: ort.SessionOptions | None = None, *, optimized: bool = False) -> None:
        model, options = model.clone(), options or ort.SessionOptions()
        self._stateful = signature_of(model) if STATE in model.metadata_props else None
        apply_workarounds(model)
        _forget_inner_shapes(model)
        # From its second run on, the runtime would set aside the memory of a whole run a second time.
        options.enable_mem_pattern = False
        if not optimized:
            options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        # Fused with their DequantizeLinear, int8 weights would reach the kernels that saturate.
        self._session = session_of(model, options, ["session.disable_quant_qdq"])

    def run(self, inputs: Arrays) -> Arrays:
        return run_session(self._session, self._stateful.with_first_state(inputs) if self._stateful else inputs)


def run_session(session: ort.InferenceSession, inputs: Arrays) -> Arrays:
    try:
        outputs = session.run(None, inputs)
    except Exception as error:
        raise CannotEvaluate(
            f"The network fails on its inputs: {plain_reason(error)}", "Check the shapes of the inputs."
        ) from error
    return {output.name: _as_array(value) for output, value in zip(session.get_outputs(), outputs, strict=True)}


def _as_array(value: Array | list[Array]) -> Array:
    """A sequence whose tensors differ in shape becomes an array of objects."""
    if isinstance(value, list) and len({np.shape(each) for each in value}) > 1:
        return np.fromiter(value, object)
    return np.asarray(value)


def _forget_inner_shapes(model: ir.Model) -> None:
    """They are claims about the network and no part of it, and the runtime would plan its memory by them."""
    for value in (value for node in model.graph.all_nodes() for value in node.outputs):
        value.shape = None


def session_of(
    model: ir.Model, options: ort.SessionOptions, switched_on: Sequence[str] = (), disabled: Sequence[str] = ()
) -> ort.InferenceSession:
    """Load a network of any size, just as it is."""
    try:
        if fits_one_message(model):
            lent = _lend_weights(model := model.clone(), options)
            session = cpu_session(ir.to_proto(model).SerializeToString(), options, switched_on, disabled)
            weakref.finalize(session, lent.clear)  # It may go on reading them.
            return session
        folder = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        write_onnx(model, path := Path(folder.name) / "model.onnx")
        session = cpu_session(path, options, switched_on, disabled)
        weakref.finalize(session, folder.cleanup)  # It maps the file of weights.
        return session
    except Exception as error:  # The runtime's errors have no base class of their own.
        raise CannotEvaluate(f"ONNX Runtime refuses it: {plain_reason(error)}") from error


def _lend_weights(model: ir.Model, options: ort.SessionOptions) -> list[ort.OrtValue]:
    """Hand the large weights over as arrays. Writing them into the message would take longer than a run."""
    names, arrays = [], []
    for graph in model.graphs():
        for name, value in graph.initializers.items():
            if (tensor := value.const_value) is None:
                continue
            # The runtime drops a weight that no layer reads, and then refuses its array.
            if (
                graph is model.graph
                and value.uses()
                and tensor.dtype in _LENT_TYPES
                and tensor.nbytes >= _SMALLEST_LENT
            ):
                names.append(name)
                arrays.append(ort.OrtValue.ortvalue_from_numpy(_own_array(tensor)))
                value.const_value = ir.ExternalTensor(
                    "lent", 0, tensor.nbytes, tensor.dtype, shape=ir.Shape(tensor.shape.numpy()), name=name
                )
            elif isinstance(tensor, ir.ExternalTensor):
                value.const_value = ir.tensor(_own_array(tensor), name=name)
    if names:
        options.add_external_initializers(names, arrays)
    return arrays


def _own_array(tensor: ir.TensorProtocol) -> Array:
    """A view of a mapped file would keep that file open."""
    return np.array(tensor.numpy(), order="C", copy=isinstance(tensor, ir.ExternalTensor) or None)


def cpu_session(
    network: bytes | Path,
    options: ort.SessionOptions | None = None,
    switched_on: Sequence[str] = (),
    disabled: Sequence[str] = (),
) -> ort.InferenceSession:
    options = options or ort.SessionOptions()
    options.log_severity_level = 4  # Errors arrive as exceptions; logging them too would say them twice.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    for entry in switched_on:
        options.add_session_config_entry(entry, "1")
    return ort.InferenceSession(
        network, options, providers=["CPUExecutionProvider"], enable_fallback=0, disabled_optimizers=list(disabled)
    )


def unoptimized() -> ort.SessionOptions:
    """For a session that is to run just what is written, and to start quickly."""
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.enable_cpu_mem_arena = False
    return options


def plain_reason(error: Exception) -> str:
    """A runtime's message on one line, without its status codes, source paths and C++ signatures."""
    text = " ".join(str(error).split())
    text = re.sub(r"\[ONNXRuntimeError\] : \d+ : \w+ : ", "", text)
    text = re.sub(r"\S+\.(?:cc|h|cpp):\d+ (?:[^()]*\([^()]*(?:\([^()]*\)[^()]*)*\)(?: const)?)?", "", text)
    return text.strip()[:400]
