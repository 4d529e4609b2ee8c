"""Blocks are found from the structure of networks whose layers have no telling names, and fold without overlaps."""

import random
from itertools import combinations

import numpy as np
import pytest

from workbench.network.describe.summarize import summarize
from workbench.network.importers.builder import NetworkBuilder
from workbench.viewmodel.graph_picture import blocks_of, caption_of, layers_in, picture_of


class Net(NetworkBuilder):
    scope = ""

    def op(self, op, *inputs, **attributes):
        return self.append(op, f"{self.scope}n{len(self.graph)}", inputs, **attributes)

    def conv(self, x, filters, channels, size=3, **attributes):
        return self.op("Conv", x, self.weight("w", np.zeros((filters, channels, size, size), "f")), **attributes)

    def dense(self, x):
        return self.op("MatMul", x, self.weight("w", np.zeros((4, 4), "f")))

    def residual(self, x, filters, channels):
        branch = self.conv(self.op("Relu", self.conv(x, filters, channels)), filters, filters)
        return self.op("Relu", self.op("Add", branch, x if filters == channels else self.conv(x, filters, channels, 1)))

    def summary(self, *outputs):
        for output in outputs:
            self.output(output)
        return summarize(self.model())


def resnet(is_named=False, taps=False):
    net, channels, outputs = Net("resnet"), 4, []
    x = net.op("Relu", net.conv(net.input("x", [3, 8, 8]), 4, 3))
    for stage, (filters, depth) in enumerate([(4, 3), (8, 4), (16, 2)]):
        for number in range(depth):
            net.scope = f"/stage{stage}/{number}/" * is_named
            x, channels = net.residual(x, filters, channels), filters
        outputs += [net.conv(x, 2, filters, 1)] if taps else []
    return net.summary(*outputs or [net.op("Flatten", net.op("GlobalAveragePool", x))])


def transformer(is_pre_norm, has_shared_shape=False):
    """Every layer reads the mask, and shapes are taken apart and put together as exporters do."""
    net = Net("transformer")
    x, mask = net.dense(net.input("x", [5, 4])), net.op("Neg", net.input("mask", [5, 5]))
    shapes = []

    def sublayer(x, branch):
        norm = lambda x: net.op("LayerNormalization", x, net.weight("g", np.ones(4, "f")))  # noqa: E731
        return net.op("Add", x, branch(norm(x))) if is_pre_norm else norm(net.op("Add", x, branch(x)))

    def attention(x):
        shapes.append(shapes[1] if has_shared_shape and len(shapes) > 1 else net.op("Shape", x))
        scores = net.op("MatMul", net.dense(x), net.op("Transpose", net.dense(x)))
        mixed = net.op("MatMul", net.op("Softmax", net.op("Add", scores, mask)), net.dense(x))
        return net.dense(net.op("Reshape", mixed, shapes[-1]))

    for _ in range(5):
        x = sublayer(sublayer(x, attention), lambda x: net.dense(net.op("Relu", net.dense(x))))
    return net.summary(x)


def mobilenet():
    net, channels = Net("mobilenet"), 4
    x = net.op("Relu", net.conv(net.input("x", [3, 8, 8]), 4, 3))
    for filters in (8, 16, 32, 32, 32, 32, 64, 128):
        x = net.op("Relu", net.conv(x, channels, 1, group=channels))
        x, channels = net.op("Relu", net.conv(x, filters, channels, 1)), filters
    return net.summary(net.op("GlobalAveragePool", x))


def two_towers():
    """Blocks side by side, within one segment that has a shortcut past them both."""
    net = Net("towers")
    left = right = x = net.conv(net.input("x", [3, 8, 8]), 4, 3)
    for _ in range(4):
        left, right = net.residual(left, 4, 4), net.residual(right, 4, 4)
    return net.summary(net.op("Concat", left, x, right, axis=1))


def runs_of(summary):
    return [(len(run), len(run[0].boxes)) for run in summary.folding.runs]


def test_residual_blocks_fold_by_stage_also_where_heads_branch_off():
    for summary in (resnet(), resnet(taps=True)):
        assert runs_of(summary) == [(3, 5), (1, 6), (3, 5), (1, 6), (1, 5)]
        ends = {(layers[0].op, layers[-1].op) for b in blocks_of(summary) for layers in [layers_in(summary, [b])]}
        assert ends == {("Conv", "Relu")}
    assert caption_of(summary, summary.folding.runs[2]) == ("Block 5 to 7", "3 × 5 layers · 2 Conv")
    named = resnet(is_named=True)
    assert [block.name for block in named.folding.runs[2]] == ["stage1/1", "stage1/2", "stage1/3"]


@pytest.mark.parametrize("is_pre_norm", [True, False])
def test_a_transformers_layers_are_one_run_without_the_mask(is_pre_norm):
    summary = transformer(is_pre_norm)
    assert runs_of(summary) == [(5, 18)]
    shown = [summary.layer(name).op for role, name in picture_of(summary, ()).keys if role == "layer"]
    assert shown == ["MatMul", "Neg"]


def test_a_chain_with_no_shortcuts_folds_too():
    assert runs_of(mobilenet()) == [(1, 4), (1, 4), (1, 4), (3, 4), (1, 4), (1, 4)]


def test_small_networks_and_those_that_repeat_no_weights_are_drawn_whole():
    net = Net("varied")
    x = net.dense(net.input("x", [4]))
    for op in ["Relu", "Tanh", "Abs", "Neg"] * 8:
        x = net.op(op, x)
    assert net.summary(x).folding is None
    net = Net("small")
    assert net.summary(net.residual(net.residual(net.input("x", [4, 8, 8]), 4, 4), 4, 4)).folding is None


@pytest.mark.parametrize(
    "make",
    [resnet, lambda: resnet(taps=True), lambda: transformer(True), lambda: transformer(False, True), two_towers],
    ids=["resnet", "heads", "transformer", "shared shape", "towers"],
)
def test_whatever_is_open_each_layer_is_there_once_no_boxes_overlap_and_arrows_point_down(make):
    summary = make()
    names = [block.name for block in blocks_of(summary)]
    assert names
    for seed in range(len(names) + 1):
        picture = picture_of(summary, set(random.Random(seed).sample(names, seed)))
        homes = {name: index for index, (role, name) in enumerate(picture.keys) if role == "layer"}
        hidden = [(x.name, picture.keys.index(k)) for k, run in picture.folded.items() for x in layers_in(summary, run)]
        assert sorted([*homes, *(name for name, _ in hidden)]) == sorted(layer.name for layer in summary.layers)
        assert all(abs(a[0] - b[0]) > 0.9 or abs(a[1] - b[1]) > 0.9 for a, b in combinations(picture.positions, 2))
        for line in picture.lines:
            rows = [y for _, y in (picture.positions[line.source], *line.via, picture.positions[line.target])]
            assert rows == sorted(set(rows))
        homes |= dict(hidden)
        makers = {tensor.name: homes[layer.name] for layer in summary.layers for tensor in layer.outputs}
        links = {(makers[x.name], homes[each.name]) for each in summary.layers for x in each.inputs if x.name in makers}
        assert {link for link in links if link[0] != link[1]} <= {line[:2] for line in picture.lines}
