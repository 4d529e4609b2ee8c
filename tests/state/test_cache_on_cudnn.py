"""A cache on `cudnn` with no GPU: its program runs on the interpreter, and its source is compiled."""

import subprocess

import numpy as np
import pytest

from tests.state.networks import decoder, logits_of, tied
from tests.state.test_cache import TEXT
from tests.targets.cudnn.helpers import Built, needs_nvcc
from tests.targets.cudnn.meaning import meaning_of
from workbench.compiler.interpreter import _Interpreter
from workbench.network.passes.simplify import fold_at_batch, simplify
from workbench.network.shapes.extents import value_at
from workbench.precision.pipeline import Mix, write_mix
from workbench.targets.cudnn.kernel_table import compile_for_cudnn
from workbench.targets.cudnn.spec import TARGET


class Steps(_Interpreter):
    """One arena for a sequence, with the cache's length counted as the host does."""

    length = 0

    def step(self, tokens):
        growth = self._program.state.growth
        self._sizes = dict.fromkeys(growth.sizes, tokens.shape[1]) | {growth.length: self.length}
        self.length += tokens.shape[1]
        return self.run([tokens])[0]

    def _memory(self, buffer):
        if buffer not in self._program.parts:
            return super()._memory(buffer)
        whole, start = self._program.parts[buffer]
        return super()._memory(whole)[value_at(start, self._sizes) :]


# In one stream, appending the values is a plain copy, which passes like to drop.
@pytest.mark.parametrize(("precision", "batch", "tolerance"), [("fp32", 1, 1e-5), ("fp16", 2, 1e-2)])
def test_only_the_two_products_read_the_cache(tmp_path, precision, batch, tolerance):
    write_mix(model := simplify(tied(path := decoder(tmp_path), limit=10)), Mix(precision, {}, TARGET.scheme, None))
    compilation = compile_for_cudnn(fold_at_batch(model, batch))
    program, expected = compilation.program, logits_of(path, TEXT[:batch])
    assert compilation.blockers() == []
    readers = [each for each in program.operations if set(each.reads) & set(program.state.held)]
    assert len(readers) == 2 and all(each.reduction for each in readers)
    steps = Steps(program, meaning_of, {})
    found = np.concatenate([steps.step(piece) for piece in np.split(TEXT[:batch], [1, 6, 7], 1)], 1)
    np.testing.assert_allclose(found, expected, atol=tolerance * np.abs(expected).max())


@needs_nvcc
@pytest.mark.pool("cuda kernels")
def test_it_compiles_and_links(tmp_path):
    built = Built(tied(decoder(tmp_path), limit=10), tmp_path / "engine", "fp16", compute_capability="9.0")
    listing = subprocess.check_output(["nm", "-D", "--defined-only", *built.folder.glob("lib*.so")], text=True)
    assert "network_cached_positions" in listing.split() and built.log.lines == []
