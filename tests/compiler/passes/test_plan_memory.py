from itertools import combinations

import numpy as np

from tests.compiler.networks import NETWORKS, Net, compiled, policy, prepared
from workbench.compiler.passes.plan_memory import lifetimes, plan_arena
from workbench.compiler.weights import HEADER_BYTES, MAGIC, plan_weights, write_weights


def program_of(model, batch=1):
    return compiled(prepared(model, batch)).program


def test_buffers_that_live_together_do_not_overlap():
    program = program_of(NETWORKS["mobile_blocks"]())
    offsets, spans = plan_arena(program, 64).offsets, lifetimes(program)
    assert all(offset % 64 == 0 for offset in offsets.values())
    for a, b in combinations(spans, 2):
        if set(spans[a]) & set(spans[b]):
            assert offsets[a] + a.size_bytes <= offsets[b] or offsets[b] + b.size_bytes <= offsets[a]


def test_a_chain_needs_two_buffers_beside_its_input_and_output():
    net = Net()
    x = net.input("x", [64])
    for _ in range(12):
        x = net.dense(x, 64, 64)
    assert plan_arena(program_of(net.finish(x)), 256).size_bytes == 4 * 256


def test_the_weights_file_holds_each_array_at_its_offset(tmp_path):
    placement = plan_weights(program_of(policy((5, 7, 3))), 32)
    fingerprint = write_weights(placement, tmp_path / "weights.bin")
    content = (tmp_path / "weights.bin").read_bytes()
    assert content[:HEADER_BYTES] == MAGIC + fingerprint.encode()
    assert len(content) == HEADER_BYTES + placement.size_bytes
    assert len(placement.offsets) == 7
    for buffer, offset in placement.offsets.items():
        stored = np.frombuffer(content, buffer.dtype, buffer.count, HEADER_BYTES + offset)
        np.testing.assert_array_equal(stored, buffer.data.ravel())
    other = plan_weights(program_of(policy((5, 7, 4))), 32)
    assert write_weights(other, tmp_path / "other.bin") != fingerprint
