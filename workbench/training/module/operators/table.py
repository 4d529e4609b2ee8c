"""The table of operators, and which of their operands are Python numbers rather than tensors."""

from workbench.training.module.layer import Operator
from workbench.training.module.operators import (
    attention,
    control_flow,
    convolution,
    elementwise,
    indexing,
    layout,
    normalization,
    pooling,
    products,
    quantization,
    recurrent,
    reductions,
    resize,
    sampling,
    signal,
)

OPERATORS: dict[str, Operator] = {
    **attention.OPERATORS,
    **control_flow.OPERATORS,
    **convolution.OPERATORS,
    **elementwise.OPERATORS,
    **indexing.OPERATORS,
    **layout.OPERATORS,
    **normalization.OPERATORS,
    **pooling.OPERATORS,
    **products.OPERATORS,
    **quantization.OPERATORS,
    **recurrent.OPERATORS,
    **reductions.OPERATORS,
    **resize.OPERATORS,
    **sampling.OPERATORS,
    **signal.OPERATORS,
}

# These operands give sizes, axes or settings, and arrive as Python numbers or lists of them.
HOST_OPERANDS: dict[str, tuple[int, ...]] = {
    **dict.fromkeys(("Reshape", "Expand", "Tile", "Squeeze", "Unsqueeze", "Split", "Upsample"), (1,)),
    **dict.fromkeys(("TopK", "CumSum", "Trilu", "OneHot", "SplitToSequence", "SequenceAt"), (1,)),
    **dict.fromkeys((op for op in reductions.OPERATORS if op.startswith("Reduce")), (1,)),
    **dict.fromkeys(("LSTM", "GRU", "RNN"), (4,)),
    **dict.fromkeys(("MaxUnpool", "SequenceInsert"), (2,)),
    **dict.fromkeys(("ConstantOfShape", "If", "Loop"), (0,)),
    "DFT": (1, 2),
    "Dropout": (1, 2),
    "Pad": (1, 2, 3),
    "Range": (0, 1, 2),
    "Resize": (1, 2, 3),
    "STFT": (1, 3),
    "Slice": (1, 2, 3, 4),
}
# These arrive as a Python number where they are a constant scalar, for which PyTorch has faster kernels.
SCALAR_OPERANDS: dict[str, tuple[int, ...]] = {"Clip": (1, 2), "Gather": (1,), "Pow": (1,)}
# The sizes of their results depend on the values that they read.
DATA_DEPENDENT_SIZES = {"NonZero", "Compress", "Loop"}
