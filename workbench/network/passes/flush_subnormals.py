"""Setting the subnormal weights of convolutions and matrix products to zero.

Weight decay leaves dead units with weights near 1e-40, which many CPUs multiply very slowly. In the rare network whose
activations are large enough for them to count, `simplify` sees the change and leaves this pass out.
"""

import numpy as np
import onnx_ir as ir

from workbench.network.graph import constant_of, operand


def flush_subnormal_weights(model: ir.Model) -> None:
    for node in model.graph:
        value = operand(node, 1) if node.op_type in ("Conv", "Gemm", "MatMul") else None
        weights = constant_of(value)
        if value is not None and weights is not None and weights.dtype == np.float32:
            subnormal = (np.abs(weights) < np.finfo(np.float32).tiny) & (weights != 0)
            if subnormal.any():
                value.const_value = ir.tensor(np.where(subnormal, np.float32(0), weights), name=value.name)
