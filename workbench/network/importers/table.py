"""The kinds of file that hold a network: how each is recognized, and what reads it.

To add an importer, write a function from a path to an `onnx_ir` model, and name it in a row of `IMPORTERS`. The file
dialogs, drops and messages all follow from that row. The window imports this module, so readers are named as text, and
each is imported only when a file of its kind is opened. Recognizing a file never loads or runs anything in it.
"""

import zipfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from workbench.base.errors import InputError
from workbench.base.files import unreadable


@dataclass(frozen=True)
class Probe:
    """What is looked at to recognize a file or a folder."""

    path: Path
    suffix: str  # In lower case.
    head: bytes  # The first bytes of a file.
    members: frozenset[str]  # The names of the files in a zip archive, without their folders.


@dataclass(frozen=True)
class Package:
    title: str
    module: str
    requirement: str


_TORCH, _KERAS = Package("PyTorch", "torch", "torch>=2.10"), Package("Keras", "keras", "keras>=3.16")


@dataclass(frozen=True)
class Importer:
    title: str
    suffixes: tuple[str, ...]  # For file dialogs and messages. Only `recognizes` decides what a file is.
    recognizes: Callable[[Probe], object]
    # As "module:function", within this package. With `has_parts`, it also takes a network's name and a revision.
    reader: str = ""
    has_parts: bool = False
    # For a kind that only its framework can load: "module:function" within `frameworks`, and what that imports.
    converter: str = ""
    packages: tuple[Package, ...] = ()
    # The converter runs nothing from the file unless it is trusted, and so asks for trust itself, where it needs it.
    has_safe_loader: bool = False
    # For a kind that has neither: how to export it to ONNX. `{path}` and `{folder}` are filled in.
    advice: str = ""


EXPORT_PYTORCH = """In the program that defines the model, export it, and open model.pt2:
  example = torch.randn(2, 3, 224, 224)  # two samples of the model's input
  program = torch.export.export(model.eval().cpu(), (example,), dynamic_shapes=[{0: torch.export.Dim.AUTO}])
  torch.export.save(program, "model.pt2")"""
_EXPORT_POLICY = """Export the policy's network to ONNX, as "Exporting models" in Stable-Baselines3's manual shows."""
_EXPORT_SKLEARN = """In the program that has the model and its data, export it, and open model.onnx:
  pip install skl2onnx
  onnx.save(skl2onnx.to_onnx(model, X[:1].astype("float32")), "model.onnx")"""
_CONVERT = """Convert it, and open model.onnx:
  pip install tensorflow tf2onnx
  python -m tf2onnx.convert %s --opset 17 --output model.onnx"""


def _is_saved_model(file: Probe) -> bool:
    return (file.path / "saved_model.pb").is_file() or (file.path.name == "saved_model.pb" and file.path.is_file())


def _is_broken_archive(file: Probe, *suffixes: str) -> bool:
    return file.head.startswith(b"PK") and not file.members and file.suffix in suffixes


def _is_keras(file: Probe) -> bool:
    is_hdf5 = file.head.startswith(b"\x89HDF") and file.suffix != ".mat"
    return is_hdf5 or "model.weights.h5" in file.members or _is_broken_archive(file, ".keras")


def _is_other_pickle(file: Probe) -> bool:
    """torch.save begins its older format with a number of its own."""
    is_pickle = file.head[:1] == b"\x80" and file.suffix in (".pkl", ".pickle", ".sav")
    return (is_pickle and b"\x8a\nl\xfc\x9c" not in file.head) or (file.suffix == ".joblib" and file.path.is_file())


def _is_pickled(file: Probe) -> bool:
    is_pickle = file.head[:1] == b"\x80" and file.suffix in (".pt", ".pth", ".ckpt", ".pkl", ".bin", ".tar")
    return is_pickle or "data.pkl" in file.members or _is_broken_archive(file, ".pt", ".pt2", ".pth", ".ckpt")


def _is_only_named_so(file: Probe) -> bool:
    """ONNX under such a name begins with the field of its IR version."""
    is_named = file.suffix in (".pt", ".pt2", ".pth", ".ckpt", ".keras", ".h5")
    return is_named and file.head[:1] != b"\x08" and file.path.is_file()


# The first row that recognizes a file takes it. ONNX has no magic number, so it comes last and takes any other file.
IMPORTERS = (
    Importer("a TensorFlow SavedModel", (), _is_saved_model, advice=_CONVERT % '--saved-model "{folder}"'),
    Importer("a Stable-Baselines3 agent", (), lambda file: "policy.pth" in file.members, advice=_EXPORT_POLICY),
    Importer(
        "a Keras model", (".keras", ".h5"), _is_keras, converter="keras_file:convert_keras", packages=(_KERAS, _TORCH)
    ),
    Importer(
        "a program exported from PyTorch",
        (".pt2",),
        lambda file: file.members & {"archive_format", "serialized_exported_program.json"},
        converter="exported_program:convert_program",
        packages=(_TORCH,),
    ),
    Importer(
        "a TorchScript module",
        (".pt",),
        lambda file: "constants.pkl" in file.members,
        converter="torchscript:convert_torchscript",
        packages=(_TORCH,),
    ),
    Importer("a pickle, as of a scikit-learn model", (), _is_other_pickle, advice=_EXPORT_SKLEARN),
    Importer(
        "a PyTorch checkpoint",
        (".pth", ".ckpt"),
        _is_pickled,
        converter="checkpoint:convert_checkpoint",
        packages=(_TORCH,),
        has_safe_loader=True,
    ),
    Importer(
        "a file of weights",
        (".safetensors",),
        lambda file: file.suffix == ".safetensors" and file.path.is_file(),
        "pretrained.state_dict:read_safetensors",
    ),
    Importer(
        "a TensorFlow Lite model",
        (".tflite",),
        lambda file: file.head[4:8] == b"TFL3" or (file.suffix == ".tflite" and file.path.is_file()),
        "tflite.reader:read_tflite",
    ),
    Importer(
        "a damaged or empty file of PyTorch or Keras",
        (),
        _is_only_named_so,
        advice="Save or copy it again. If it came from Git and is a few lines of text, fetch it with `git lfs pull`.",
    ),
    Importer(  # A GraphDef starts with its first node, and an ONNX file with its IR version.
        "a TensorFlow graph",
        (".pb",),
        lambda file: file.suffix == ".pb" and file.head[:1] == b"\n",
        advice=_CONVERT % '--graphdef "{path}" --inputs INPUT:0 --outputs OUTPUT:0',
    ),
    Importer(
        "a MAT-file",
        (".mat",),
        lambda file: file.path.is_file() and (file.head.startswith(b"MATLAB") or file.suffix == ".mat"),
        "matlab.reader:read_mat",
        has_parts=True,
    ),
    Importer("an ONNX file", (".onnx",), lambda file: file.path.is_file(), "onnx_file:read_onnx"),
)
# Those of the files that can be opened, and those of the files that are answered with advice.
NETWORK_SUFFIXES = tuple(suffix for each in reversed(IMPORTERS) if not each.advice for suffix in each.suffixes)
FOREIGN_SUFFIXES = tuple(suffix for each in IMPORTERS if each.advice for suffix in each.suffixes)
# As in "Give an .onnx or .mat file".
NETWORK_FILES = f"{', '.join(NETWORK_SUFFIXES[:-1])} or {NETWORK_SUFFIXES[-1]} file"


def check_has_parts(location: str, importer: Importer | None, part: str | None) -> None:
    if part is not None and not (importer and importer.has_parts):
        raise InputError(f"{location} holds one network, so there is no '{part}' to choose.", "Leave the choice out.")


def importer_for(path: Path) -> Importer | None:
    """None for a path that does not exist, and for a folder that holds no network."""
    head, members = b"", []
    try:
        if path.is_file():
            with path.open("rb") as file:
                head = file.read(16)
        if head.startswith(b"PK\x03\x04"):
            with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
                members = [name.rpartition("/")[2] for name in archive.namelist()]
        probe = Probe(path, path.suffix.lower(), head, frozenset(members))
        return next((each for each in IMPORTERS if each.recognizes(probe)), None)
    except OSError as error:
        raise unreadable(path, error) from error
