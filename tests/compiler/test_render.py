"""Source text that any compiler takes, and dialects that hold all of their language."""

import re
import subprocess
from dataclasses import fields

import numpy as np
import pytest

from tests.compiler.networks import NETWORKS, compiled, prepared
from workbench.compiler.ir.index import Index
from workbench.compiler.render.cuda import CUDA
from workbench.compiler.render.dialect import GpuDialect, literal
from workbench.compiler.render.expressions import index_text
from workbench.compiler.render.gpu_expressions import Prefetch
from workbench.compiler.render.gpu_loops import render_gpu_loop
from workbench.compiler.render.names import comment, identifier, string_literal
from workbench.compiler.schedule.gpu import map_threads

NAMES = ["*/ x /*", "/*/", "two\nlines\r", "ends in \\", "ends in ??/", '"quoted" %s', "层/é", "‮flipped", "", "9"]
NUMBERS = [0.1, -2.0, -0.0, 1e-45, 3e38, 1e-5, 16777216.0, 1e40, -np.inf]


def test_any_name_and_number_survives_a_strict_c_compiler(tmp_path):
    lines = ["#include <math.h>", "#include <stdio.h>", "int main(void) {"]
    for name in NAMES:
        variable = f"t_{identifier(name)}"
        lines += [f"// {comment(name)}", f"{{ /* {comment(name)} */ const char *{variable} = {string_literal(name)};"]
        lines += [f'fputs({variable}, stdout); fputs("|", stdout); }}']
    lines += [f'printf("%a ", (double)(-{literal(number)}));' for number in NUMBERS]
    (tmp_path / "names.c").write_text("\n".join([*lines, "return 0; }\n"]), encoding="utf-8")
    subprocess.run(["cc", "-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror", "names.c"], cwd=tmp_path, check=True)
    *names, numbers = subprocess.check_output(tmp_path / "a.out").decode().split("|")
    assert names == NAMES
    with np.errstate(over="ignore"):
        assert np.float32([-float.fromhex(text) for text in numbers.split()]).tobytes() == np.float32(NUMBERS).tobytes()


@pytest.mark.parametrize(
    ("index", "text"), [(Index((0, 0)), "0"), (Index((-1, 4), -2), "-i + j * 4 - 2"), (Index((0, 1), 3), "j + 3")]
)
def test_index_text(index, text):
    assert index_text(index, "ij") == text


def test_a_gpu_loop_has_no_word_of_cuda_but_from_its_dialect():
    """So another language needs only a dialect of its own."""
    forms = {field.name: "form" for field in fields(GpuDialect) if field.type is str}
    other = GpuDialect(**forms, types={}, define_vector_after=("form",), approximations={})
    loops = [
        operation
        for name in ("byte_image", "encoder", "mobile_blocks", "reductions")
        for operation in compiled(prepared(NETWORKS[name](), 32)).program.operations
    ]
    assert any(map_threads(loop).positions > 1 for loop in loops)

    def text(dialect):
        bodies = [
            render_gpu_loop(
                dialect, map_threads(loop), dict.fromkeys((*loop.reads, loop.writes), "buffer"), Prefetch(8, True)
            )
            for loop in loops
        ]
        return "\n".join(line for body in bodies for line in (*body.members, *body.fetch, *body.run))

    words = r"wb::|#pragma|\bauto\b|\bunsigned\b|\[&\]"
    assert len(set(re.findall(words, text(CUDA)))) == 5
    assert re.findall(words, text(other)) == []
