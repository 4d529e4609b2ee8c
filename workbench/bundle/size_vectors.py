"""The vectors of a network whose sizes vary.

Those in `vectors` are at the usual size. Each `vectors/size_N` has one case at another, in files of the same names.
"""

from workbench.network.signature import Signature
from workbench.network.tensors import Arrays, stretched


def at_one_size(signature: Signature, trial: int) -> Signature:
    """With each varying size fixed as in that trial, so that pictures are made at it."""
    inputs = []
    for tensor in signature.at_trial(trial).inputs:
        sizes = enumerate(zip(tensor.shape or (), tensor.sized(), strict=True))
        shape = tuple(size if axis in tensor.varying_axes else own for axis, (own, size) in sizes)
        inputs.append(tensor.changed(shape=shape) if tensor.varying_axes else tensor)
    return signature.changed(inputs=tuple(inputs))


def rows_at(rows: Arrays, signature: Signature) -> Arrays:
    """Samples of any size, cut or repeated to the signature's usual one."""
    if not signature.has_varying_sizes:
        return rows
    shapes = {tensor.name: signature.sample_shape(tensor) for tensor in signature.inputs}
    return {name: stretched(rows[name], (len(rows[name]), *shape)) for name, shape in shapes.items()}
