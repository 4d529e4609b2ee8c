"""Small networks with state, and their outputs when it is fed back by hand."""

import numpy as np
import onnxruntime

from tests.support import write_network
from workbench.network.batch_axis.row_mixing import mark_sizes_and_rows
from workbench.network.importers.onnx_file import read_onnx
from workbench.repair.edits import KeepState
from workbench.repair.state.rewrite import with_state
from workbench.repair.state.suggestions import suggested_ties

# Its streams lie along the second axis of `memory`, as in Silero. `count` is state of another type.
RECURRENT = """g (float[N,3] x, int64[N] token, float[2,N,4] memory, int32[N,1] count)
    => (float[N,2] y, float[2,N,4] memory_next, int32[N,1] count_next) {
    [looked_up] e = Gather(table, token)
    [mixed] a = MatMul(memory, u)  [given] b = MatMul(x, w)  c = Add(a, b)  d = Add(c, e)
    [renewed] memory_next = Tanh(d)
    m = ReduceMean<axes=[0], keepdims=0>(memory_next)  [head] p = MatMul(m, v)
    count_next = Add(count, one)  n = Cast<to=1>(count_next)  r = Mul(n, slope)  y = Add(p, r)
}"""
_RECURRENT_SHAPES = {"table": (5, 4), "u": (2, 4, 4), "w": (3, 4), "v": (4, 2)}

# One layer with grouped-query attention and rotary positions. Four heads share two of keys and values.
DECODER = """g (int64[B,S] input_ids, int64[B,T] attention_mask, int64[B,S] position_ids,
        float[B,2,P,4] past_key, float[B,2,P,4] past_value)
    => (float[B,S,11] logits, float[B,2,T,4] present_key, float[B,2,T,4] present_value) {
    x = Gather(words, input_ids)
    angles = Gather(turns, position_ids)  a = Unsqueeze(angles, axis1)  cos = Cos(a)  sin = Sin(a)
    q0 = MatMul(x, wq)  q1 = Reshape(q0, four_heads)  q2 = Transpose<perm=[0,2,1,3]>(q1)
    k0 = MatMul(x, wk)  k1 = Reshape(k0, two_heads)  k2 = Transpose<perm=[0,2,1,3]>(k1)
    v0 = MatMul(x, wv)  v1 = Reshape(v0, two_heads)  v = Transpose<perm=[0,2,1,3]>(v1)
    qa, qb = Split<axis=-1>(q2)  qn = Neg(qb)  qr = Concat<axis=-1>(qn, qa)
    qc = Mul(q2, cos)  qs = Mul(qr, sin)  q = Add(qc, qs)
    ka, kb = Split<axis=-1>(k2)  kn = Neg(kb)  kr = Concat<axis=-1>(kn, ka)
    kc = Mul(k2, cos)  ks = Mul(kr, sin)  k = Add(kc, ks)
    present_key = Concat<axis=2>(past_key, k)  present_value = Concat<axis=-2>(past_value, v)
    k3 = Unsqueeze(present_key, axis2)  k4 = Expand(k3, twice)  k5 = Reshape(k4, all_heads)
    v3 = Unsqueeze(present_value, axis2)  v4 = Expand(v3, twice)  v5 = Reshape(v4, all_heads)
    kt = Transpose<perm=[0,1,3,2]>(k5)  s0 = MatMul(q, kt)  s1 = Mul(s0, half)
    sizes = Shape(attention_mask)  total = Gather(sizes, one)  keys = Range(zero, total, one)
    queries = Unsqueeze(position_ids, outer)  before = LessOrEqual(keys, queries)
    given = Unsqueeze(attention_mask, inner)  is_given = Cast<to=9>(given)  seen = And(before, is_given)
    mask = Where(seen, nothing, lowest)  s2 = Add(s1, mask)  p = Softmax<axis=-1>(s2)
    o0 = MatMul(p, v5)  o1 = Transpose<perm=[0,2,1,3]>(o0)  o = Reshape(o1, joined)  h = Add(x, o)
    logits = MatMul(h, head)
}"""
POSITIONS = 12
_DECODER_SHAPES = {"words": (11, 16), "wq": (16, 16), "wk": (16, 8), "wv": (16, 8), "head": (16, 11)}
_DECODER_CONSTANTS = {
    "turns": np.tile(np.arange(POSITIONS)[:, None] * [1, 0.1], 2),
    **{"axis1": [1], "axis2": [2], "outer": [1, 3], "inner": [1, 2], "zero": 0, "one": 1},
    **{"four_heads": [0, 0, 4, 4], "two_heads": [0, 0, 2, 4], "joined": [0, 0, 16]},
    **{"twice": [1, 1, 2, 1, 1], "all_heads": [0, 4, -1, 4], "half": 0.5, "nothing": 0.0, "lowest": -1e30},
}


def _drawn(shapes):
    generator = np.random.default_rng(0)
    return {name: generator.normal(size=shape) / 2 for name, shape in shapes.items()}


def recurrent(folder):
    weights = _drawn(_RECURRENT_SHAPES) | {"one": np.int32(1), "slope": 0.01}
    return write_network(folder / "recurrent.onnx", RECURRENT, weights)


def decoder(folder, text=DECODER):
    return write_network(folder / "decoder.onnx", text, _drawn(_DECODER_SHAPES) | _DECODER_CONSTANTS)


def tied(path, limit=None):
    """With every tie that is offered."""
    model = read_onnx(path)
    mark_sizes_and_rows(model := with_state(model, KeepState(ties=suggested_ties(model.graph), limit=limit)))
    return model


def steps_for(count, streams=1, seed=0):
    generator = np.random.default_rng(seed)
    return [
        {"x": generator.standard_normal((streams, 3), np.float32), "token": generator.integers(0, 5, streams)}
        for _ in range(count)
    ]


def by_hand(path, steps):
    """`y` at each step of `recurrent`, from ONNX Runtime on the file itself."""
    session, streams = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"]), len(steps[0]["x"])
    memory, count, found = np.zeros((2, streams, 4), np.float32), np.zeros((streams, 1), np.int32), []
    for inputs in steps:
        y, memory, count = session.run(None, inputs | {"memory": memory, "count": count})
        found.append(y)
    return np.stack(found)


def logits_of(path, tokens):
    """Of the whole text at once, with no cache. `path` is a decoder that takes any number of tokens."""
    session, tokens = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"]), np.atleast_2d(tokens)
    empty, positions = np.zeros((len(tokens), 2, 0, 4), np.float32), np.indices(tokens.shape)[1]
    given = {"input_ids": tokens, "attention_mask": np.ones_like(tokens), "position_ids": positions}
    return session.run(["logits"], given | {"past_key": empty, "past_value": empty})[0]
