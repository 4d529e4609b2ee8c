"""Graphs with control flow, sequences, counts that depend on the data, and the rarer operators, in ONNX's text form."""

from dataclasses import dataclass, field

import numpy as np
import onnx
import onnx_ir as ir

from tests.compiler.networks import prepared
from workbench.network.graph import inputs_of
from workbench.network.reference.evaluator import Reference

# A graph can use any of these by name.
CONSTANTS = {"zero": 0, "one": 1, "two": 2, "five": 5, "huge": 2**63 - 1, "yes": True}
CONSTANTS |= {"a0": [0], "a1": [1], "a2": [2], "a3": [3], "last": [-1], "nought": 0.0, "half": 0.5, "ten": 10.0}


@dataclass(frozen=True)
class Case:
    text: str
    weights: dict = field(default_factory=dict)
    # Inputs that are not drawn at random. A function is given the generator.
    given: dict = field(default_factory=dict)
    opset: int = 17
    # Whether a target with plain loops alone takes it.
    is_portable: bool = True
    # In place of ONNX Runtime.
    exact: object = None

    def model(self):
        proto = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": {self.opset}]>\n{self.text}')
        for name, array in (CONSTANTS | self.weights).items():
            array = np.asarray(array)
            array = array.astype(np.float32) if array.dtype == np.float64 else array
            proto.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
        model = ir.from_proto(proto)
        for node in model.graph.all_nodes():
            node.name = node.name or next(value.name for value in node.outputs if value.name)
        return model

    def prepared(self):
        return prepared(self.model(), 1)

    def examples(self):
        """With random values, and with all of them negative and then positive, so that counts reach both ends."""
        model = self.model()
        reference = Reference(model)
        for seed, change in enumerate((np.positive, lambda x: -abs(x), abs)):
            random, inputs = np.random.default_rng(seed), {}
            for tensor in inputs_of(model):
                given = self.given.get(tensor.name, change(random.normal(size=tensor.shape)))
                inputs[tensor.name] = np.asarray(given(random) if callable(given) else given).astype(tensor.dtype)
            yield inputs, {"y": self.exact(inputs["x"])} if self.exact else reference.run(inputs)


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape) / 2


def corners(*shape, size=8):
    """Boxes that overlap each other, and some of which leave a picture of that size."""

    def draw(random):
        low = random.uniform(-2, size, (*shape, 2))
        return np.concatenate([low, low + random.uniform(0, size, (*shape, 2))], -1)

    return draw


def recurrent(op, gates, attributes, more=""):
    weights = {"w": normal(2, gates * 3, 4), "r": normal(2, gates * 3, 3), "b": normal(2, gates * 6), "p": normal(2, 9)}
    text = f"""g (float[5,2,4] x, int32[2] lengths, float[2,2,3] h) => (float[5,2,2,3] y, float[2,2,3] end) {{
        y, end = {op}<hidden_size=3, direction="bidirectional"{attributes}>(x, w, r, b, lengths, h{more}) }}"""
    return Case(text, weights, {"lengths": [5, 2]})


def roi_align(attributes, opset=17, is_portable=True):
    text = f"""g (float[2,3,7,9] x, float[6,4] boxes, int64[6] images) => (float[6,3,2,3] y) {{
        y = RoiAlign<output_height=2, output_width=3, spatial_scale=0.5{attributes}>(x, boxes, images) }}"""
    given = {"boxes": corners(6, size=18), "images": [0, 1, 1, 0, 1, 0]}
    return Case(text, given=given, opset=opset, is_portable=is_portable)


def fourier(shape, result, attributes="", length=None):
    """Where the length is no power of two, ONNX Runtime's own result is off by 1e-4."""

    def exact(x):
        signal = x.astype(float) @ [1, 1j][: x.shape[-1]]
        function = ["fft", "rfft", "ifft", "irfft"][2 * ("inverse" in attributes) + ("onesided" in attributes)]
        y = getattr(np.fft, function)(signal, length, axis=1)
        return np.stack([y.real, y.imag], -1)[..., : int(result[-1])].astype(np.float32)

    text = f"g (float[{shape}] x) => (float[{result}] y) {{ y = DFT<axis=1{attributes}>(x{', n' * bool(length)}) }}"
    return Case(text, {"n": length or 0}, exact=exact)


CONTROL_FLOW = {
    "if": Case(
        """g (float[2,4] x) => (float[2,4] y, int64[2] best) {
        total = ReduceSum<keepdims=0>(x)  up = Greater(total, nought)
        y, best = If(up) <
            then_branch = t () => (float[2,4] a, int64[2] b) { m = MatMul(x, w)  a = Relu(m)
                b = ArgMax<axis=1, keepdims=0>(m) },
            else_branch = e () => (float[2,4] a, int64[2] b) { a = Identity(x)
                b = Constant<value_ints=[7, 8]>() }> }""",
        {"w": normal(4, 4)},
    ),
    "if_that_guards_an_index": Case(
        """g (float[3] x, int64 at) => (float y) {
        fits = Less(at, two)
        y = If(fits) <then_branch = t () => (float a) { a = Gather(x, at) },
                      else_branch = e () => (float b) { b = ReduceSum<keepdims=0>(x) }> }""",
        given={"at": lambda random: random.choice([1, 9])},
    ),
    "keras_loop": Case(
        """g (float[5,2,4] x, float[2,4] h0) => (float[2,4] y, float[2,4] latest) {
        n, y, all = Loop(huge, yes, zero, h0) <body = b (int64 t, bool go, int64 i, float[2,4] h) =>
            (bool on, int64 j, float[2,4] next, float[2,4] row) {
            given = Gather(x, i)  m = MatMul(h, w)  sum = Add(given, m)  next = Tanh(sum)  row = Identity(next)
            j = Add(i, one)  on = Less(j, five) }>
        latest = Gather(all, minus) }""",
        {"w": normal(4, 4), "minus": -2},
    ),
    "loop_that_slices_and_swaps": Case(
        """g (float[10,3] x, float[2,3] a0_, float[2,3] b0) => (float[2,3] a, float[2,3] b) {
        a, b = Loop(five, yes, a0_, b0) <body = l (int64 t, bool go, float[2,3] p, float[2,3] q) =>
            (bool on, float[2,3] r, float[2,3] s) {
            twice = Mul(t, two)  start = Unsqueeze(twice, a0)  next = Add(t, one)  far = Mul(next, two)
                end = Unsqueeze(far, a0)
            rows = Slice(x, start, end, a0)  r = Identity(q)  s = Sub(rows, p)  on = Identity(go) }> }"""
    ),
    "loop_that_grows": Case(
        """g (float[1,3] x) => (float[4,3] y) {
        y = Loop(three, yes, x) <body = l (int64 t, bool go, float[N,3] p) => (bool on, float[M,3] q) {
            mean = ReduceMean<axes=[0]>(p)  new = Sin(mean)  q = Concat<axis=0>(p, new)  on = Identity(go) }> }""",
        {"three": 3},
    ),
    "scan_with_a_branch": Case(
        """g (float[3,4] x, float[4,3] z, float[3] s0) => (float[3] s, float[3,4] y) {
        s, y = Scan<num_scan_inputs=2, scan_input_axes=[1, 0], scan_input_directions=[1, 0], scan_output_axes=[-1],
                    scan_output_directions=[1], body = b (float[3] p, float[3] a, float[3] c) =>
                        (float[3] q, float[3] row) {
            top = ReduceMax<keepdims=0>(a)  up = Greater(top, half)
            q = If(up) <then_branch = t () => (float[3] u) { u = Add(p, c) }, else_branch = e () => (float[3] v) {
                v = Mul(p, a) }>
            row = Neg(q) }>(s0, x, z) }"""
    ),
    "while": Case(
        """g (float[3] x) => (float[3] y, float[N,3] steps, float[3] total) {
        first = ReduceMax<keepdims=0>(x)  starts = Greater(first, nought)
        y, steps = Loop(huge, starts, x) <body = l (int64 t, bool go, float[3] p) =>
            (bool on, float[3] q, float[3] row) {
            q = Add(p, p)  row = Identity(p)  top = ReduceMax<keepdims=0>(q)  on = Less(top, ten) }>
        total = ReduceSum<keepdims=0>(steps, a0) }""",
        is_portable=False,
    ),
    "loop_with_a_given_count": Case(
        """g (float[2] x, int64 n) => (float[2] y) {
        y = Loop(n, yes, x) <body = l (int64 t, bool go, float[2] p) => (bool on, float[2] q) {
            q = Loop(t, yes, p) <body = m (int64 u, bool go2, float[2] r) => (bool on2, float[2] s) { s = Add(r, x)
                on2 = Identity(go2) }>
            on = Identity(go) }> }""",
        given={"n": lambda random: random.integers(0, 6)},
        is_portable=False,
    ),
    "sequence": Case(
        """g (float[3,2] x, int64 at) => (float[3,2] y, float[2] picked, int64 n) {
        parts = SplitToSequence<keepdims=0>(x)  empty = SequenceEmpty()
        built = Loop(two, yes, empty) <body = l (int64 t, bool go, seq(float[2]) s) => (bool on, seq(float[2]) more) {
            part = SequenceAt(parts, t)  new = Exp(part)  more = SequenceInsert(s, new)  on = Identity(go) }>
        end = SequenceAt(parts, two)  longer = SequenceInsert(built, end, zero)
        mapped = SequenceMap<body = m (float[2] a, float[2] b) => (float[2] c) { c = Sub(a, b) }>(longer, parts)
        y = ConcatFromSequence<axis=0, new_axis=1>(mapped)
        shorter = SequenceErase(mapped, one)  picked = SequenceAt(shorter, at)  n = SequenceLength(shorter) }""",
        given={"at": lambda random: random.integers(-2, 2)},
    ),
    "rnn": recurrent("RNN", 1, ', activations=["Relu", "Tanh"]'),
    "gru": recurrent("GRU", 3, ""),
    "lstm": recurrent("LSTM", 4, "", ", h, p"),
}

_SUPPRESS = "g (float[2,9,4] boxes, float[2,3,9] scores) => (int64[N,3] y) { y = NonMaxSuppression%s }"
_MASKED = "keep = Greater(x, nought)  where = NonZero(keep)  at = Transpose(where)"
COUNTS = {
    name: Case(text, weights, {"boxes": corners(*boxes)}, is_portable=False)
    for name, (text, weights, boxes) in {
        "suppression": (_SUPPRESS % "(boxes, scores, a3, low, nought)", {"low": 0.1}, (2, 9)),
        "suppression_by_centres": (_SUPPRESS % "<center_point_box=1>(boxes, scores, huge, half)", {}, (2, 9)),
        "suppression_of_many": (
            (_SUPPRESS % "(boxes, scores, huge, half, high)").replace("9", "75"),
            {"high": 1.7},
            (2, 75),
        ),
        "boolean_mask": (
            f"""g (float[2,3] x) => (int64[2,N] where, float[N] y, float[2,3] z, int64 n, float top) {{ {_MASKED}
            y = GatherND(x, at)  roots = Log(y)  z = ScatterND(x, at, roots)  n = Size(at)
            more = Concat<axis=0>(y, spare, roots)  top = ReduceMax<keepdims=0>(more) }}""",
            {"spare": [-9.0]},
            (),
        ),
        "padded_list": (
            f"""g (float[5] x, float[5,2] t) => (float[N,3] y, float[M,4] z) {{ {_MASKED}
            rows = GatherND(t, at)  y = Pad(rows, around, ten)  z = Pad<mode="edge">(y, beside) }}""",
            {"around": [1, 0, 2, 1], "beside": [0, 1, 0, 0]},
            (),
        ),
        "filled_list": (
            f"""g (float[5] x, float[5,2] t) => (float[4,3] y) {{ {_MASKED}
            rows = GatherND(t, at)  n = Shape<end=1>(rows)  lacking = Sub(four, n)
            pads = Concat<axis=0>(a0, a1, lacking, a0)  y = Pad(rows, pads, ten) }}""",
            {"four": [4]},
            (),
        ),
        "joined_lists": (
            f"""g (float[5] x, float[5,2] t) => (float[2,N] y, float[M] flat, int64[K] numbers) {{ {_MASKED}
            rows = GatherND(t, at)  small = Less(x, half)  others = Compress<axis=0>(t, small)
            both = Concat<axis=0>(rows, t, others)  y = Transpose(both)  flat = Reshape(others, last)
            shape = Shape(rows)  n = Gather(shape, zero)  numbers = Range(zero, n, one) }}""",
            {},
            (),
        ),
        "detector": (
            f"""g (float[9,4] boxes, float[9] x) => (float[N,6] found, float[N,2] classes) {{ {_MASKED}
            flat = Squeeze(at, a1)  sure = Gather(boxes, flat)
            again = NonZero(keep)  at2 = Transpose(again)  scores = GatherND(x, at2)
            b = Unsqueeze(sure, a0)  s = Unsqueeze(scores, both)  kept = NonMaxSuppression(b, s, huge, low)
            column = Gather<axis=1>(kept, two)  few = Slice(column, a0, a3, a0)
            own = Gather(scores, few)  shape = Shape(own)  k = Min(shape, a2)  values, order = TopK<largest=0>(own, k)
            chosen = Gather(few, order)  corners = Gather(sure, chosen)
            rows = Concat<axis=0>(k, a1)  score = Reshape(values, rows)
                ones = ConstantOfShape<value=float[1] {{1}}>(rows)
            found = Concat<axis=1>(corners, score, ones)  logits = MatMul(corners, w)  classes = Softmax(logits) }}""",
            {"both": [0, 1], "low": 0.2, "w": normal(4, 2) / 4},
            (9,),
        ),
        "second_stage": (
            f"""g (float[1,2,8,8] picture, float[5,4] boxes, float[5] x) => (float[N,3] y) {{ {_MASKED}
            sure = GatherND(boxes, at)  flat = Squeeze(at, a1)  images = Mul(flat, zero)
            pooled = RoiAlign<output_height=2, output_width=2>(picture, sure, images)
            features = Flatten(pooled)  y = Gemm(features, w) }}""",
            {"w": normal(8, 3)},
            (5,),
        ),
    }.items()
}

OPERATORS = {
    "roi_align": roi_align(", sampling_ratio=2"),
    "roi_align_of_opset_10": roi_align(', sampling_ratio=3, mode="max"', opset=13),
    "roi_align_adaptive": roi_align("", is_portable=False),
    "roi_align_adaptive_max": roi_align(', mode="max"', is_portable=False),
    "padded_dft": fourier("2,5,3,1", "2,5,3,2", ", onesided=1", 8),
    "long_dft": fourier("2,1150,1", "2,601,2", ", onesided=1", 1200),
    "long_inverse_dft": fourier("1,700,2", "1,630,2", ", inverse=1", 630),
    "inverse_real_dft": fourier("2,5,2", "2,9,1", ", inverse=1, onesided=1", 9),
    "stft": Case("g (float[2,40,1] x) => (float[2,7,6,2] y) { y = STFT(x, five, window) }", {"window": np.hanning(10)}),
    "stft_as_pytorch_exports_it": Case(
        "g (float[2,40] x) => (float[A,B,C,D] y) { z = STFT(x, five, window)  y = Abs(z) }", {"window": np.hanning(10)}
    ),
    "batch_statistics": Case(
        """g (float[3,2,4] x) => (float[3,2,4] y) { y, m, v = BatchNormalization<training_mode=1>(x, s, b, m0, v0) }""",
        {"s": [1.0, 2.0], "b": [0.5, -1.0], "m0": [0.0, 0.0], "v0": [1.0, 1.0]},
    ),
    "determinant": Case("g (float[3,5,5] x) => (float[3] y) { y = Det(x) }"),
    "singular": Case("g (float[3,3] x) => (float y) { m = Mul(x, mask)  y = Det(m) }", {"mask": [0.0, 1.0, 1.0]}),
    "deformable": Case(
        """g (float[2,4,5,4] x, float[2,24,3,3] offsets, float[2,12,3,3] mask) => (float[2,6,3,3] y) {
        y = DeformConv<group=2, offset_group=2, pads=[1,0,1,1], strides=[2,1], dilations=[1,2]>
            (x, w, offsets, b, mask) }""",
        {"w": normal(6, 2, 3, 2), "b": normal(6)},
        opset=19,
    ),
    "col2im": Case(
        """g (float[2,12,9] x) => (float[2,2,5,4] y) {
        y = Col2Im<pads=[1,0,1,1], strides=[2,1], dilations=[1,2]>(x, image, block) }""",
        {"image": [5, 4], "block": [3, 2]},
        opset=18,
    ),
    "scatters": Case(
        """g (float[4,3] x, float[5,3] new, int64[5,3] at, int64[2,1] rows) => (float[4,3] y, float[4,3] z) {
        y = ScatterElements<reduction="add">(x, at, new)  few = Slice(new, a0, a2)  z = ScatterND(y, rows, few) }""",
        given={"at": lambda random: random.integers(-4, 4, (5, 3)), "rows": [[3], [-3]]},
    ),
}
CASES = CONTROL_FLOW | COUNTS | OPERATORS
