"""The forms that a bundle can take. Each adds its own files to what every bundle holds."""

import keyword
import re
import sys
from dataclasses import dataclass
from typing import Literal

from workbench.base.errors import InputError, unknown_name
from workbench.bundle.jdk import OLDEST_JDK
from workbench.network.signature import Signature
from workbench.network.tensors import shape_text
from workbench.targets.c_name import TAKEN_NAMES
from workbench.targets.engine_spec import EngineSpec
from workbench.targets.registry import TARGETS, target_of

FormName = Literal["python", "library", "mex", "triton", "java"]


@dataclass(frozen=True)
class Form:
    name: FormName
    title: str
    summary: str
    # What it adds, what the bundle's name is in it, and the commands that come next, in the bundle's folder.
    holds: str
    names: str
    next_step: str


FORMS: dict[str, Form] = {
    form.name: form
    for form in (
        Form(
            "python",
            "Python package",
            "Installs with pip. Its predict does the preprocessing, and gives class names or boxes.",
            "An installable package with predict",
            "the Python package",
            "pip install .",
        ),
        Form(
            "library",
            "C and C++ library",
            "A header, a CMake project with install and find_package, and an example.",
            "A header, sources, a CMake project and an example",
            "the library",
            "cmake -S . -B build && cmake --build build && ctest --test-dir build",
        ),
        Form(
            "mex",
            "MEX function",
            "The library behind a function for MATLAB and Simulink, on column-major arrays.",
            "A MEX function's source, its build script and the C library",
            "the MEX function",
            "build_mex, in MATLAB or Octave",
        ),
        Form(
            "triton",
            "Triton model repository",
            "The engine and its config.pbtxt, laid out for Triton Inference Server.",
            "A model repository with its config.pbtxt",
            "the model in Triton",
            "tritonserver --model-repository=$PWD/model_repository --disable-auto-complete-config",
        ),
        Form(
            "java",
            "Java library",
            f"A Maven project with one typed class for JDK {OLDEST_JDK} or later. It preprocesses pictures too.",
            "A Maven project, an example, a self-test and the C library",
            "the Java package",
            "cmake -S . -B build && cmake --build build && mvn install",
        ),
    )
}
# Those that stand on the C library.
LIBRARY_FORMS: tuple[FormName, ...] = ("library", "mex", "java")
GENERATING_TARGETS = tuple(name for name, target in TARGETS.items() if target.generates_code)

# What a bundle imports, builds or calls, in Python, CMake and MATLAB.
_OWN_NAMES = """build build_mex cd clear cuda dir disp end engine error exist fileparts function fullfile matches max
mex numpy nvidia one_case onnxruntime otherwise persistent rehash run size fcn switch tensorrt tensorrt_rtx test_mex
vectors which zeros"""
_TAKEN = {*_OWN_NAMES.split(), *TAKEN_NAMES.split(), *keyword.kwlist, *sys.stdlib_module_names}
_LONGEST_NAME = 40
_MOST_JAVA_TENSORS = 250  # Each is an argument of a method, which can have 255.


def form_named(name: str) -> Form:
    if name not in FORMS:
        raise unknown_name("form", name, FORMS)
    return FORMS[name]


def why_not(form: FormName, target: str, sized: Signature) -> str:
    """Why an engine cannot take a form, given its signature at its batch size. Empty if it can."""
    if form == "triton":
        unknown = [tensor.name for tensor in sized.outputs if tensor.shape is None]
        return f"Triton needs each output's number of axes, and that of '{unknown[0]}' is unknown." if unknown else ""
    if form == "python":
        return ""
    if form == "java" and (tensors := len(sized.inputs) + len(sized.outputs)) > _MOST_JAVA_TENSORS:
        return f"A Java method takes up to {_MOST_JAVA_TENSORS} inputs and outputs, and the network has {tensors}."
    if any(tensor.varying_axes and tensor.trials for tensor in sized.inputs):
        return ""  # Its library gives the outputs' shapes.
    for tensor in () if target in GENERATING_TARGETS else sized.outputs:
        if tensor.shape is None or not all(isinstance(size, int) and size > 0 for size in tensor.shape):
            return (
                f"A C library writes to arrays of a fixed size, and the output '{tensor.name}' has none: "
                f"its shape is {shape_text(tensor.shape)}."
            )
    return ""


def why_not_on_microcontroller(form: FormName, spec: EngineSpec) -> str:
    """Empty for any other engine. The form `python` runs it under QEMU."""
    is_refused = target_of(spec).is_emulated and form not in ("python", "library")
    return "It is for a microcontroller, and that form needs an operating system." * is_refused


def name_from(text: str) -> str:
    """A name that `check_name` takes, as like `text` as can be."""
    words = re.findall(r"[a-z0-9]+", text.lower())
    name = "_".join(words if words and words[0][0].isalpha() else ["net", *words])[: _LONGEST_NAME - 4].rstrip("_")
    return name if _is_free(name) else f"net_{name}"


def check_name(name: str) -> None:
    if not re.fullmatch(r"[a-z][a-z0-9]*(_[a-z0-9]+)*", name) or len(name) > _LONGEST_NAME:
        raise InputError(
            f"'{name}' cannot name a package or a function.",
            f"Use up to {_LONGEST_NAME} lower-case letters, digits and underscores, such as {name_from(name)}.",
        )
    if not _is_free(name):
        raise InputError(
            f"'{name}' already means something in Python, C or MATLAB.", f"Use another, such as {name_from(name)}."
        )


def _is_free(name: str) -> bool:
    return name not in _TAKEN and not name.startswith("wb_")
