"""Each operator against LiteRT."""

import struct

import numpy as np
import pytest
from flatbuffers import flexbuffers

from tests.compiler.networks import assert_close, prepared
from tests.compiler.test_dynamic_graphs import SEQUENTIAL
from tests.network.importers.tflite.files import File, LiteRT, assert_like_litert, ints, random, schema
from workbench.compiler.interpreter import interpret
from workbench.compiler.pipeline import compile_network
from workbench.network.graph import inputs_of
from workbench.network.importers.tflite.reader import read_tflite
from workbench.network.reference.evaluator import Reference

IMAGE, X, Y = (1, 6, 7, 4), "x", "y"
STRIDES = {"strideH": 2, "strideW": 2}
POOL = {"filterHeight": 3, "filterWidth": 2, **STRIDES}
UNARY = "ABS CEIL COS ELU EXP FLOOR HARD_SWISH LOG_SOFTMAX LOGISTIC NEG RELU RELU6 RELU_0_TO_1 RELU_N1_TO_1 ROUND SIGN"
ZERO, ONE = np.array(0, np.float32), np.array(1, np.float32)


def case(kind, operands, shape=IMAGE, options=None, dtype="float32", count=1, **fields):
    return pytest.param(kind, operands, shape, options, dtype, count, fields, id=kind)


CASES = [
    *(case(kind, [X]) for kind in (*UNARY.split(), "SIN", "SQUARE", "TANH", "ZEROS_LIKE")),
    *(case(kind, [X, Y]) for kind in ("ADD_N", "FLOOR_DIV", "FLOOR_MOD", "MAXIMUM", "MINIMUM", "SQUARED_DIFFERENCE")),
    *(
        case(kind, [X, random(4)], options=kind.title(), fusedActivationFunction=3)
        for kind in ("ADD", "SUB", "MUL", "DIV")
    ),
    *(case(kind, [X, Y], dtype="bool") for kind in ("GREATER", "GREATER_EQUAL", "LESS", "LESS_EQUAL", "NOT_EQUAL")),
    *(case(kind, [X, ints(1, -2)], (1, 4), "Reducer") for kind in ("MEAN", "REDUCE_MAX", "REDUCE_MIN", "SUM")),
    *(
        case(kind, [X, ints(3)], (1, 6, 7), options, "int32", outputType=2)
        for kind, options in (("ARG_MAX", "ArgMax"), ("ARG_MIN", "ArgMin"))
    ),
    *(case("GELU", [X], options="Gelu", approximate=flag) for flag in (False, True)),
    *(case(f"{kind}_POOL_2D", [X], (1, 3, 4, 4), "Pool2D", **POOL) for kind in ("AVERAGE", "MAX")),
    *(
        case("MIRROR_PAD", [X, ints([0, 0], [1, 2], [2, 0], [0, 0])], (1, 9, 9, 4), "MirrorPad", mode=mode)
        for mode in (0, 1)
    ),
    *(
        case(f"RESIZE_{kind.upper()}", [X, size], (1, *size, 4), f"Resize{kind.title().replace('_', '')}", **flags)
        for kind in ("bilinear", "nearest_neighbor")
        for size in (ints(12, 14), ints(10, 4))
        for flags in ({}, {"alignCorners": True}, {"halfPixelCenters": True})
    ),
    *(
        case(
            "TRANSPOSE_CONV",
            [size, random(2, kernel, kernel, 4), X, random(2)],
            tuple(size),
            "TransposeConv",
            padding=padding,
            **STRIDES,
        )
        for kernel, padding, size in (
            (3, 0, ints(1, 12, 14, 2)),
            (4, 0, ints(1, 12, 14, 2)),
            (3, 1, ints(1, 13, 15, 2)),
            (1, 0, ints(1, 12, 14, 2)),
        )
    ),
    case("REDUCE_PROD", [X, ints(3)], (1, 6, 7, 1), "Reducer", keepDims=True),
    case("CONV_2D", [X, random(6, 3, 2, 2), random(6)], (1, 3, 4, 6), "Conv2D", **STRIDES),
    case(
        "CONV_2D", [X, random(2, 2, 3, 4), random(2)], (1, 6, 7, 2), "Conv2D", strideH=1, strideW=1, dilationHFactor=3
    ),
    case(
        "DEPTHWISE_CONV_2D",
        [X, random(1, 3, 3, 8), random(8)],
        (1, 2, 3, 8),
        "DepthwiseConv2D",
        padding=1,
        depthMultiplier=2,
        **STRIDES,
    ),
    case("FULLY_CONNECTED", [X, random(3, 28), -1], (6, 3), "FullyConnected", fusedActivationFunction=1),
    case("FULLY_CONNECTED", [X, random(3, 4), random(3)], (1, 6, 7, 3), "FullyConnected", keepNumDims=True),
    case("BATCH_MATMUL", [X, Y], (1, 6, 7, 7), "BatchMatMul", adjY=True),
    case("BATCH_MATMUL", [X, random(7, 2)], (1, 6, 4, 2), "BatchMatMul", adjX=True),
    case("SOFTMAX", [X], options="Softmax", beta=2.0),
    case("LEAKY_RELU", [X], options="LeakyRelu", alpha=0.3),
    case("PRELU", [X, random(1, 1, 4)]),
    case("L2_NORMALIZATION", [X], options="L2Norm"),
    case(
        "LOCAL_RESPONSE_NORMALIZATION",
        [X],
        options="LocalResponseNormalization",
        radius=1,
        bias=1.5,
        alpha=0.2,
        beta=0.6,
    ),
    case("CUMSUM", [X, np.array(2, np.int32)], options="Cumsum", exclusive=True, reverse=True),
    case("CAST", [X], dtype="int32"),
    case("CONCATENATION", [X, Y], (1, 6, 14, 4), "Concatenation", axis=-2),
    case("PACK", [X, Y], (1, 6, 7, 4, 2), "Pack", valuesCount=2, axis=-1),
    case("UNPACK", [X], (1, 6, 7), "Unpack", count=4, num=4, axis=3),
    case("SPLIT", [np.array(1, np.int32), X], (1, 2, 7, 4), "Split", count=3, numSplits=3),
    case("SPLIT_V", [X, ints(3, -1), np.array(1, np.int32)], (1, 3, 7, 4), "SplitV", count=2, numSplits=2),
    case("SLICE", [X, ints(0, 1, 2, 0), ints(1, -1, 3, 4)], (1, 5, 3, 4)),
    case(
        "STRIDED_SLICE",
        [X, ints(0, -1, 5, 1), ints(0, 0, 0, 3), ints(1, 1, -2, 1)],
        (1, 4, 2),
        "StridedSlice",
        beginMask=5,
        endMask=5,
        shrinkAxisMask=2,
    ),
    case(
        "STRIDED_SLICE",
        [X, ints(0, 0, 1), ints(0, 0, 3), ints(1, 1, 1)],
        (1, 6, 7, 1, 2),
        "StridedSlice",
        ellipsisMask=1,
        newAxisMask=2,
    ),
    case("REVERSE_V2", [X, ints(2)]),
    case("PAD", [X, ints([0, 0], [1, 2], [2, 0], [0, 1])], (1, 9, 9, 5)),
    case("PADV2", [X, ints([0, 0], [1, 2], [2, 0], [0, 1]), ONE], (1, 9, 9, 5)),
    case("TRANSPOSE", [X, ints(0, 3, 2, 1)], (1, 4, 7, 6)),
    case("RESHAPE", [X], (6, 28), "Reshape", newShape=[-1, 28]),
    case("SQUEEZE", [X], (6, 7, 4), "Squeeze"),
    case("EXPAND_DIMS", [X, ints(-1)], (*IMAGE, 1)),
    case("TILE", [X, ints(1, 2, 1, 1)], (1, 12, 7, 4)),
    case("BROADCAST_TO", [X, ints(2, 6, 7, 4)], (2, 6, 7, 4)),
    case("GATHER", [X, ints([3, 0], [1, 1])], (1, 6, 2, 2, 4), "Gather", axis=2),
    case("GATHER", [X, ints([3, 0])], (1, 2, 7, 4), "Gather", axis=1, batchDims=1),
    case("GATHER_ND", [X, ints([0, 2], [0, 5])], (2, 7, 4)),
    case("EMBEDDING_LOOKUP", [ints(0, 0), X], (2, 6, 7, 4)),
    case("SELECT", [np.array([False]), X, Y]),
    case("SELECT_V2", [random(7, 1) > 0, X, Y]),
    case("ONE_HOT", [ints(2, -1, 0), np.array(3, np.int32), ONE, ZERO], (3, 3), "OneHot", axis=0),
    case("DEPTH_TO_SPACE", [X], (1, 12, 14, 1), "DepthToSpace", blockSize=2),
    case("SPACE_TO_BATCH_ND", [X, ints(2, 3), ints([1, 1], [0, 2])], (6, 4, 3, 4)),
]


@pytest.mark.parametrize(("kind", "operands", "shape", "options", "dtype", "count", "fields"), CASES)
def test_an_operator_gives_what_litert_does(tmp_path, kind, operands, shape, options, dtype, count, fields):
    file = File()
    inputs = {X: file.input(IMAGE), Y: file.input(IMAGE)}
    operands = [inputs[each] if isinstance(each, str) else each for each in operands]
    file.op(kind, operands, [file.tensor(shape, dtype) for _ in range(count)], options, **fields)
    assert_like_litert(file.write(tmp_path), runs=1)


def test_operators_that_undo_each_other_or_need_positive_numbers(tmp_path):
    file = File()
    x = file.op("EXP", [file.input((1, 4, 6, 2))], (1, 4, 6, 2))
    x = file.op("POW", [file.op("RSQRT", [x], (1, 4, 6, 2)), np.array(1.5, np.float32)], (1, 4, 6, 2))
    x = file.op("LOG", [file.op("SQRT", [x], (1, 4, 6, 2))], (1, 4, 6, 2))
    x = file.op("SPACE_TO_DEPTH", [x], (1, 2, 3, 8), "SpaceToDepth", blockSize=2)
    x = file.op("TRANSPOSE", [x, ints(3, 1, 2, 0)], (8, 2, 3, 1))
    x = file.op("BATCH_TO_SPACE_ND", [x, ints(2, 2), ints([1, 0], [0, 2])], (2, 3, 4, 1))
    file.op(
        "TOPK_V2",
        [file.op("RESHAPE", [x, ints(2, 12)], (2, 12)), np.array(3, np.int32)],
        [file.tensor((2, 3)), file.tensor((2, 3), "int32")],
    )
    assert_like_litert(file.write(tmp_path))


def test_logic_and_values_that_are_made(tmp_path):
    file = File()
    x, shape = file.input((3, 4)), (3, 4)

    def logical(kind, operands, shape=shape, options=None):
        return file.op(kind, operands, [file.tensor(shape, "bool")], options)

    steps = file.op("RANGE", [np.array(each, np.float32) for each in (-1, 1, 0.5)], (4,))
    is_zero = logical("EQUAL", [file.op("ROUND", [x], shape), file.op("FILL", [ints(*shape), ZERO], shape)])
    is_low = logical("LOGICAL_NOT", [logical("GREATER", [x, steps])])
    both, either = logical("LOGICAL_AND", [is_zero, is_low]), logical("LOGICAL_OR", [is_zero, is_low])
    ends = (
        logical("REDUCE_ANY", [both, ints(0)], (4,), "Reducer"),
        logical("REDUCE_ALL", [either, ints(0)], (4,), "Reducer"),
    )
    file.graph.outputs = [both, either, *ends]
    assert_like_litert(file.write(tmp_path), runs=4)


def test_a_convolution_in_three_dimensions(tmp_path):
    file = File()
    window = {"strideD": 1, "strideH": 2, "strideW": 1}
    file.op(
        "CONV_3D", [file.input((1, 3, 4, 5, 2)), random(2, 3, 3, 2, 4), random(4)], (1, 3, 2, 5, 4), "Conv3D", **window
    )
    assert_like_litert(file.write(tmp_path))


def test_mediapipes_transposed_convolution_is_the_built_in_one_with_a_bias(tmp_path):
    custom, built_in, weights = File(), File(), random(2, 2, 2, 4)
    options = struct.pack("<3i", 1, 2, 2)
    custom.op("Convolution2DTransposeBias", [custom.input(IMAGE), weights, random(2)], (1, 12, 14, 2), custom=options)
    built_in.op(
        "TRANSPOSE_CONV",
        [ints(1, 12, 14, 2), weights, built_in.input(IMAGE), random(2)],
        (1, 12, 14, 2),
        "TransposeConv",
        **STRIDES,
    )
    actual = Reference(read_tflite(custom.write(tmp_path))).run({"t0": random(*IMAGE)})
    LiteRT(built_in.write(tmp_path)).assert_gives({"t0": random(*IMAGE)}, actual)


def test_weights_in_fp16_and_sparse_ones_become_plain_floats(tmp_path):
    file, dense = (
        File(),
        random(4, 8).astype(np.float16) * np.kron([[1, 0], [0, 1], [1, 1], [0, 0]], np.ones(4, "f2")).astype("f2"),
    )

    def vector(*values):
        stored = schema.Int32VectorT()
        stored.values = list(values)
        return stored

    rows, blocks, within = (schema.DimensionMetadataT() for _ in range(3))
    rows.denseSize, within.denseSize, blocks.format = 4, 4, schema.DimensionType.SPARSE_CSR
    blocks.arraySegmentsType = blocks.arrayIndicesType = schema.SparseIndexVector.Int32Vector
    blocks.arraySegments, blocks.arrayIndices = vector(0, 1, 2, 4, 4), vector(0, 1, 0, 1)
    sparsity = schema.SparsityParametersT()
    sparsity.traversalOrder, sparsity.blockMap, sparsity.dimMetadata = [0, 1, 2], [1], [rows, blocks, within]
    x, stored = file.input((1, 8)), file.tensor((4, 8), "float16", data=dense[dense != 0], sparsity=sparsity)
    weights = file.op("DEQUANTIZE", [file.op("DENSIFY", [stored], [file.tensor((4, 8), "float16")])], (4, 8))
    file.op("FULLY_CONNECTED", [x, weights, -1], (1, 4), "FullyConnected")
    model = read_tflite(file.write(tmp_path))
    assert [node.op_type for node in model.graph] == ["Gemm"]
    np.testing.assert_allclose(*Reference(model).run({"t0": random(1, 8)}).values(), random(1, 8) @ dense.T, atol=1e-5)


@pytest.mark.parametrize("is_by_class", [False, True])
@pytest.mark.parametrize("least", [0.3, 0.85])
def test_an_ssd_ends_in_the_boxes_that_litert_finds(tmp_path, is_by_class, least):
    file, anchors = File(), np.random.default_rng(0).uniform(0.3, 0.6, (30, 4)).astype(np.float32)
    offsets, scores = file.input((1, 30, 4)), file.op("LOGISTIC", [file.input((1, 30, 4))], (1, 30, 4))
    options = {"max_detections": 8, "max_classes_per_detection": 1, "use_regular_nms": is_by_class, "num_classes": 3}
    options |= {"nms_score_threshold": least, "nms_iou_threshold": 0.4, "detections_per_class": 4}
    options |= {"y_scale": 10.0, "x_scale": 9.0, "h_scale": 5.0, "w_scale": 4.0}
    outputs = [file.tensor(()) for _ in range(4)]
    file.op("TFLite_Detection_PostProcess", [offsets, scores, anchors], outputs, custom=flexbuffers.Dumps(options))
    litert = LiteRT(path := file.write(tmp_path))
    *expected, count = litert.run(inputs := litert.samples()).values()
    *actual, found = (outputs := Reference(model := read_tflite(path)).run(inputs)).values()
    compilation = compile_network(prepared(model, 1), SEQUENTIAL)
    assert compilation.blockers() == []
    assert_close(interpret(compilation.program, inputs), outputs, 1e-6)
    assert found == count and 0 < count[0] <= (8 if least < 0.5 else 7)
    for ours, theirs in zip(actual, expected, strict=True):  # LiteRT leaves the rest of a list as it finds it.
        np.testing.assert_allclose(ours[:, : int(count[0])], theirs[:, : int(count[0])], atol=1e-5)
        assert ours.shape == theirs.shape and not ours[:, int(count[0]) :].any()


def lstm(steps):
    file = File()
    weights = [random(4, size, seed=gate) / 2 for size in (3, 4) for gate in range(4)]
    state = [file.tensor((1, 4), isVariable=True) for _ in range(2)]
    operands = [
        file.input((1, steps, 3)),
        *weights,
        -1,
        -1,
        -1,
        *(random(4, seed=gate) for gate in range(4)),
        -1,
        -1,
        *state,
    ]
    file.op(
        "UNIDIRECTIONAL_SEQUENCE_LSTM", operands, (1, steps, 4), "UnidirectionalSequenceLSTM", fusedActivationFunction=4
    )
    return file


def running_sum():
    file = File()

    def handle():
        return file.op("VAR_HANDLE", [], [file.tensor((), "resource")], "VarHandle", sharedName="total", container="")

    file.op("CALL_ONCE", [], [], "CallOnce", initSubgraphIndex=1)
    variable = handle()
    total = file.op("ADD", [file.input((1, 3)), file.op("READ_VARIABLE", [variable], (1, 3))], (1, 3), "Add")
    file.op("ASSIGN_VARIABLE", [variable, total], [])
    file.op("TANH", [total], (1, 3))
    file.begin_subgraph()
    file.op("ASSIGN_VARIABLE", [handle(), np.zeros((1, 3), np.float32)], [])
    file.graph.outputs = []
    return file


def test_an_lstm_over_a_sequence_is_one_layer(tmp_path):
    model = assert_like_litert(lstm(5).write(tmp_path), runs=1)
    assert [node.op_type for node in model.graph].count("LSTM") == 1


@pytest.mark.parametrize(("make", "names"), [(lambda: lstm(1), ["lstm_hidden", "lstm_cell"]), (running_sum, ["total"])])
def test_what_litert_keeps_between_calls_is_passed_in_and_out(tmp_path, make, names):
    model, litert = read_tflite(path := make().write(tmp_path)), LiteRT(path)
    state = {each.name: np.zeros(each.sized(), np.float32) for each in inputs_of(model)[1:]}
    assert list(state) == names
    for seed in range(4):
        outputs = Reference(model).run((inputs := litert.samples(seed)) | state)
        litert.assert_gives(inputs, outputs)
        state = {name: outputs[f"{name}_next"] for name in state}


def test_a_loop_with_a_counter_is_unrolled(tmp_path):
    file, zero = File(), np.array(0, np.int32)

    def counter():
        return [file.tensor((), "int32")]

    subgraphs = {"condSubgraphIndex": 1, "bodySubgraphIndex": 2}
    file.op("WHILE", [zero, file.input((1, 3))], [*counter(), result := file.tensor((1, 3))], "While", **subgraphs)
    file.graph.outputs = [result]
    file.begin_subgraph()
    turn, _ = file.input((), "int32"), file.input((1, 3))
    file.op("LESS", [turn, np.array(3, np.int32)], [file.tensor((), "bool")])
    file.begin_subgraph()
    turn, x = file.input((), "int32"), file.input((1, 3))
    file.graph.outputs = [file.op("ADD", [turn, np.array(1, np.int32)], counter(), "Add"), file.op("COS", [x], (1, 3))]
    assert [node.op_type for node in assert_like_litert(file.write(tmp_path)).graph] == ["Cos"] * 3
