"""Which channels go together, and what a network computes once they are cut out."""

import numpy as np
import onnx
import onnx_ir as ir
import pytest

pytest.importorskip("torch")

import torch

from tests.support import network
from workbench.base.errors import InputError
from workbench.jobs.reporter import Reporter
from workbench.network.graph import constant_of
from workbench.network.operation_counts import multiply_adds
from workbench.network.reference.evaluator import Reference
from workbench.network.shapes.inference import reinfer_shapes
from workbench.training.data.records import DataSummary
from workbench.training.objectives import Answers, Distillation
from workbench.training.pruning.allocation import Work, counts_for
from workbench.training.pruning.channels import ChannelGraph
from workbench.training.pruning.feature_matching import last_feature_map
from workbench.training.pruning.prune import Pruner
from workbench.training.pruning.student import prepare
from workbench.training.pruning.surgery import cut_channels
from workbench.training.pruning.trace import Trace, runs_of
from workbench.training.settings import TrainingSettings
from workbench.training.student import Preparation

SAME = "pads=[1,1,1,1]"
POOLED = "p = GlobalAveragePool(z)  f = Flatten(p)  y = MatMul(f, last)"
# The layers after `a`, which has 8 channels of 4 × 4; their weights; and the sizes of the groups that can be pruned.
KINDS = {
    "residual": (
        f"b = Conv<{SAME}>(a, w)  n = BatchNormalization(b, scale, shift, mean, variance)  c = Relu(n) "
        f"d = Conv(c, v, bias)  z = Add(a, d)  {POOLED}",
        {"w": (6, 8, 3, 3), "v": (8, 6, 1, 1), "bias": 8, "last": (8, 3)}
        | dict.fromkeys(("scale", "shift", "mean", "variance"), 6),
        [8, 6],
    ),
    "concatenation": (
        f"b = Conv(a, w)  c = Concat<axis=1>(x, a, b)  z = PRelu(c, slope)  {POOLED}",
        {"w": (4, 8, 1, 1), "slope": (14, 1, 1), "last": (14, 3)},
        [8, 4],
    ),
    "depthwise": (
        f"z = Conv<group=8, {SAME}>(a, w, bias)  {POOLED}",
        {"w": (16, 1, 3, 3), "bias": 16, "last": (16, 3)},
        [8],
    ),
    "grouped": (f"z = Conv<group=2>(a, w, bias)  {POOLED}", {"w": (12, 4, 1, 1), "bias": 12, "last": (12, 3)}, [4, 6]),
    "squeeze and excite": (
        "m = ReduceMean<axes=[2,3], keepdims=0>(a)  h = Gemm<transB=1>(m, w, bias)  r = Relu(h)  g = MatMul(r, v) "
        "s = Sigmoid(g)  shape = Shape<end=2>(a)  i = Constant<value_ints=[0]>()  j = Constant<value_ints=[1]>() "
        "n = Gather(shape, i)  c = Gather(shape, j)  sizes = Concat<axis=0>(n, c, j, j)  gate = Reshape(s, sizes) "
        f"z = Mul(a, gate)  {POOLED}",
        {"w": (4, 8), "bias": 4, "v": (4, 8), "last": (8, 3)},
        [8, 4],
    ),
    "flatten": (
        "sizes = Constant<value_ints=[-1,128]>()  f = Reshape(a, sizes)  t = Transpose(w)  h = MatMul(f, t) "
        "b = Add(h, bias)  r = Tanh(b)  y = Gemm(r, last)",
        {"w": (6, 128), "bias": 6, "last": (6, 3)},
        [8, 6],
    ),
    "flatten with the channels last": (
        "t = Transpose<perm=[0,2,3,1]>(a)  f = Flatten(t)  y = MatMul(f, last)",
        {"last": (128, 3)},
        [8],
    ),
    "split": (
        f"b, c = Split<axis=1>(a)  d = Conv(c, w)  e = Add(c, d)  z = Concat<axis=1>(b, c, e)  {POOLED}",
        {"w": (4, 4, 1, 1), "last": (12, 3)},
        [4, 4],
    ),
    "encoder and decoder": (
        "b, i = MaxPool<kernel_shape=[2,2], strides=[2,2]>(a)  c = Conv(b, w) "
        "d = MaxUnpool<kernel_shape=[2,2], strides=[2,2]>(c, i)  e = ConvTranspose<strides=[2,2]>(d, up) "
        f"sizes = Constant<value_ints=[1,6,5,5]>()  z = Resize(e, , , sizes)  {POOLED}",
        {"w": (8, 8, 1, 1), "up": (8, 6, 2, 2), "last": (6, 3)},
        [8, 6],
    ),
    "transformer": (
        "t = Transpose<perm=[0,2,3,1]>(a)  n = LayerNormalization(t, scale)  h = MatMul(n, w)  e = Erf(h) "
        "g = Mul(h, e)  o = MatMul(g, v)  s = Add(t, o)  z = Transpose<perm=[0,3,1,2]>(s) " + POOLED,
        {"scale": 8, "w": (8, 12), "v": (12, 8), "last": (8, 3)},
        [12],
    ),
    "softmax over the channels": (f"z = Softmax<axis=1>(a)  {POOLED}", {"last": (8, 3)}, []),
    "tied weights": (f"b = Conv(a, w)  z = Conv(b, w)  {POOLED}", {"w": (8, 8, 1, 1), "last": (8, 3)}, []),
}


def drawn(shapes):
    draw = np.random.default_rng(0).standard_normal
    weights = {name: draw(shape) / 2 for name, shape in shapes.items()}
    return weights | {name: np.abs(array) + 0.5 for name, array in weights.items() if name == "variance"}


def made(folder, layers, weights):
    text = f"n (float[1,2,4,4] x) => (float[1,3] y) {{ [first] first = Conv(x, filters)  a = Relu(first)  {layers} }}"
    return network(folder, text, weights)


def samples(count, seed=1):
    return {"x": np.random.default_rng(seed).standard_normal((count, 2, 4, 4)).astype(np.float32)}


def answers(model):
    reference = Reference(model)
    return np.concatenate([reference.run({"x": row[None]})["y"] for row in samples(20, seed=2)["x"]])


def counted(model):
    reinfer_shapes(model := model.clone(), keep_declared=True)
    return sum(map(multiply_adds, model.graph))


def silenced(model, channels, is_kept):
    """A copy in which each convolution and dense layer reads zeros for the channels that are not kept."""
    model = model.clone()
    readers = {node.outputs[0].name: channels.tensors.get(node.inputs[0]) for node in channels.readers}
    for index, node in enumerate(list(model.graph)):
        if (read := readers.get(node.outputs[0].name)) is not None:
            rank = 4 if node.op_type.startswith("Conv") else read.axis + 1
            mask = is_kept[read.numbers].astype(np.float32).reshape(-1, *[1] * (rank - 1 - read.axis))
            model.graph.register_initializer(value := ir.val(f"mask{index}", const_value=ir.tensor(mask)))
            node.prepend(product := ir.node("Mul", [node.inputs[0], value]))
            node.replace_input_with(0, product.outputs[0])
    return model


@pytest.mark.parametrize("kind", KINDS)
def test_cutting_channels_out_is_the_same_as_silencing_them(tmp_path, kind):
    layers, shapes, sizes = KINDS[kind]
    model = made(tmp_path, layers, drawn(shapes | {"filters": (8, 2, 1, 1)}))
    trace = Trace(model, runs_of(model, samples(1))[0])
    channels = ChannelGraph(model.graph, trace)
    assert [len(group) for group in channels.groups] == sizes
    is_kept = np.ones(channels.count, bool)
    for group in channels.groups:
        is_kept[group[[0, -2]]] = False
    whole, expected, work = answers(model), answers(silenced(model, channels, is_kept)), Work(channels, trace)
    assert np.allclose(whole, expected) == (not sizes)

    cut_channels(model, channels, trace, is_kept)
    onnx.checker.check_model(ir.to_proto(model), full_check=True)
    np.testing.assert_allclose(answers(model), expected, rtol=1e-4, atol=1e-5)
    assert work.at(work.sizes - 2) == sum(Trace(model, runs_of(model, samples(1))[0]).multiply_adds.values())


def redundant(folder):
    """Of the first layer's 32 filters, 8 matter, 8 are their multiples, 8 are dead, and 8 are never read."""
    weights = drawn({"filters": (32, 2, 3, 3), "w": (6, 32, 2, 2), "bias": 6, "last": (6, 3)})
    weights["filters"][8:16], weights["filters"][16:24] = 3 * weights["filters"][:8], 0
    weights["filters"][24:] *= 10
    weights["w"][:, 24:] = 0
    return made(folder, f"[second] b = Conv(a, w, bias)  z = Tanh(b)  {POOLED}", weights)


def test_channels_that_add_nothing_go_and_the_others_take_over_their_work(tmp_path):
    model = redundant(tmp_path)
    pruner = Pruner(model, lambda count: samples(min(count, 200)), (), Reporter())
    pruned = pruner.without(pruner.choose(0.26))
    assert constant_of(pruned.graph.initializers["w"]).shape == (6, 8, 2, 2)
    np.testing.assert_allclose(answers(pruned), answers(model), atol=0.02)
    assert (pruner.multiply_adds_before, pruner.multiply_adds) == (counted(model), counted(pruned))
    assert [node.name for node in pruned.graph] == [node.name for node in model.graph]


def test_a_frozen_layer_keeps_its_weights_whole(tmp_path):
    model = redundant(tmp_path)
    pruner = Pruner(model, lambda count: samples(20), ["first"], Reporter())
    pruned = pruner.without(pruner.choose(0.95))
    before, after = (constant_of(each.graph.initializers["filters"]) for each in (model, pruned))
    np.testing.assert_array_equal(after, before)
    assert constant_of(pruned.graph.initializers["w"]).shape == (4, 32, 2, 2)


def test_a_share_that_cannot_be_reached_is_refused_with_the_least_that_can(tmp_path):
    pruner = Pruner(redundant(tmp_path), lambda count: samples(20), (), Reporter())
    with pytest.raises(InputError, match=r"(?s)cannot bring the network down to 0.05 .*Keep 0.06 or more"):
        pruner.choose(0.05)
    pruner.without(pruner.choose(0.06))
    assert 0.05 < pruner.multiply_adds / pruner.multiply_adds_before <= 0.06

    layers, shapes, _ = KINDS["softmax over the channels"]
    model = made(tmp_path, layers, drawn(shapes | {"filters": (8, 2, 1, 1)}))
    with pytest.raises(InputError, match=r"no channels that pruning can remove.*\(Softmax\)"):
        Pruner(model, samples, (), Reporter()).choose(0.5)


def test_the_counts_fill_whole_vectors():
    assert counts_for(72) == [72, 64, 48, 32, 16]
    assert counts_for(24) == [24, 16, 8]
    assert counts_for(512)[-2:] == [48, 32]


def test_a_classifier_also_learns_the_teacher_s_last_map_and_is_saved_without_it(tmp_path):
    weights = drawn({"filters": (8, 2, 1, 1), "last": (8, 3)})
    model = made(tmp_path, f"z = Tanh(a)  {POOLED}", weights)
    summary = DataSummary.model_construct(training_count=20)
    student = prepare(
        model,
        Preparation(TrainingSettings(), "unlabelled", lambda n: samples(20), (), {}, Reporter(), summary, False, True),
    )
    x = torch.tensor(samples(5)["x"])
    (scores, own), taught = student.module(x), student.teacher(x)
    assert (own.shape[1], taught[1].shape[1]) == (4, 8)
    usual = Distillation(None, [1.0], None)
    objective, without = student.wrap_objective(usual), usual.losses(Answers([scores], None, taught[:1]))
    torch.testing.assert_close(objective.losses(Answers([scores, own], None, taught)), without)
    torch.testing.assert_close(objective.losses(Answers([scores, own / 2], None, taught)), without + 10 / 4)
    assert [value.name for value in student.to_onnx().graph.outputs] == ["y"]


@pytest.mark.parametrize(("ending", "name"), [("y = MatMul(f, last)", "a"), ("z = Mul(a, p)  y = Flatten(z)", None)])
def test_a_pooling_that_is_bypassed_marks_no_last_map(tmp_path, ending, name):
    layers = f"p = GlobalAveragePool(a)  f = Flatten(p)  {ending}"
    model = made(tmp_path, layers, drawn({"filters": (8, 2, 1, 1), "last": (8, 3)}))
    found = last_feature_map(model.graph, Trace(model, runs_of(model, samples(1))[0]))
    assert (found and found.name) == name
