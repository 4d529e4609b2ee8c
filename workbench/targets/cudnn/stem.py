"""Joining an int8 stem with the max pooling after it, for the runtime's kernels/stem/.

    a = Convolution(x), 4×4 on 16 channels
    b = Loop max of 3×3 of a, at a stride of 2    ->    b = Stem(x)

A 7×7 convolution of stride 2 on a picture has that form once it is packed, as in ResNet, DenseNet and GoogLeNet.
"""

from dataclasses import dataclass, replace
from itertools import product

from workbench.compiler.ir.dataflow import Dataflow
from workbench.compiler.ir.expressions import INT64, UINT8, Buffer, Number, Total
from workbench.compiler.ir.geometry import Pair
from workbench.compiler.ir.index import Index
from workbench.compiler.ir.program import Loop, Operation, Program, Reduction
from workbench.compiler.ir.tensor import view_of
from workbench.targets.cudnn.convolution import Convolution
from workbench.targets.cudnn.packing import FILTER_BLOCK


@dataclass(frozen=True)
class Stem(Operation):
    layers: tuple[str, ...]
    convolution: Convolution
    pooled: Pair
    padding: Pair
    writes: Buffer

    @property
    def reads(self) -> tuple[Buffer, ...]:
        return self.convolution.reads

    @property
    def flops(self) -> int:
        return self.convolution.flops

    @property
    def stored_convolution(self) -> Convolution:
        """As the runtime is told of it."""
        return replace(self.convolution, writes=self.writes)

    @property
    def pooling(self) -> Loop:
        """What it does with the convolution's result."""
        g = self.convolution.geometry
        shape, whole = (
            (g.batch, *self.pooled, g.filters, 3, 3),
            view_of(self.convolution.writes, (g.batch, *g.output, g.filters)),
        )
        rows = [
            Index(tuple(2 * (at == axis) + (at == axis + 3) for at in range(6)), -self.padding[axis - 1])
            for axis in (1, 2)
        ]
        terms = whole.windowed(shape, [Index.axis(6, 0), *rows, Index.axis(6, 3)], Number(0, INT64))
        return Loop(self.layers, shape[:4], self.writes, Total(INT64), Reduction("max", (3, 3), terms.element))


def fuse_stems(program: Program) -> None:
    dataflow, replacements = Dataflow(program), dict[Operation, Operation | None]()
    for layer in (each for each in program.operations if isinstance(each, Convolution) and _is_stem(each)):
        loop = dataflow.sole_reader(layer.writes)
        if isinstance(loop, Loop) and layer.writes not in program.parts and (stem := _with_pooling(layer, loop)):
            replacements |= {layer: stem, loop: None}
    program.operations = list(filter(None, (replacements.get(each, each) for each in program.operations)))


def _is_stem(layer: Convolution) -> bool:
    g = layer.geometry
    has_window = (g.channels, g.groups, g.kernel, g.stride, g.dilation, g.padding) == (
        16,
        1,
        (4, 4),
        (1, 1),
        (1, 1),
        (0, 0),
    )
    is_plain = not (layer.residual or layer.activation or layer.is_pitched or layer.is_fp8)
    return has_window and is_plain and layer.x.dtype == layer.writes.dtype == UINT8 and g.filters % FILTER_BLOCK == 0


def _with_pooling(layer: Convolution, loop: Loop) -> Stem | None:
    """The loop is compared with each pooling that the kernel can do."""
    layers, sizes = tuple(dict.fromkeys(layer.layers + loop.layers)), layer.geometry.output
    axes = [
        [(count, pad) for pad in (0, 1) for count in {(size + 2 * pad - 1) // 2, (size + pad) // 2} if count > 0]
        for size in sizes
    ]
    for (height, top), (width, left) in product(*axes):
        stem = Stem(layers, layer, (height, width), (top, left), loop.writes)
        if loop.writes.dtype == UINT8 and _form(stem.pooling) == _form(loop):
            return stem
    return None


def _form(loop: Loop) -> object:
    loop = loop.coalesced()
    return loop.shape, loop.element, loop.reduction
