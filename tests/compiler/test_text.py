import subprocess

import numpy as np
import pytest

from workbench.compiler.ir.index import Index
from workbench.compiler.render.dialect import literal
from workbench.compiler.render.expressions import index_text
from workbench.compiler.render.names import comment, identifier, string_literal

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
