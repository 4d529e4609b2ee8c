"""Recognizing the files of training frameworks by their first bytes, without loading them."""

import zipfile
from pathlib import Path

from workbench.base.errors import InputError

_PYTORCH = """In the program that defines the model, export it, and open model.onnx:
  model.eval()
  example = torch.randn(2, 3, 224, 224)  # two samples of the model's input
  torch.onnx.export(model, (example,), "model.onnx", dynamic_shapes=({{0: "batch"}},))"""
_KERAS = """Export it, and open model.onnx:
  pip install keras tensorflow tf2onnx
  python -c "import keras; keras.saving.load_model({path!r}).export('model.onnx', format='onnx')\""""
_TENSORFLOW = """Convert it, and open model.onnx:
  pip install tensorflow tf2onnx
  python -m tf2onnx.convert {flags} --opset 17 --output model.onnx"""


def refuse_foreign(path: Path) -> None:
    """Raise an error with the lines that export it to ONNX, if `path` is a model of another framework."""
    if found := _recognize(path):
        kind, advice = found
        raise InputError(f"{path} is {kind}, which the workbench does not load.", advice)


def _recognize(path: Path) -> tuple[str, str] | None:
    folder, suffix = path if path.is_dir() else path.parent, path.suffix.lower()
    if (folder / "saved_model.pb").is_file() and (path.is_dir() or path.name == "saved_model.pb"):
        return "a TensorFlow SavedModel", _TENSORFLOW.format(flags=f'--saved-model "{folder}"')
    if not path.is_file():
        return None
    with path.open("rb") as file:
        head = file.read(4096)
    members = _members(path) if head.startswith(b"PK\x03\x04") else set()
    if "model.weights.h5" in members or (head.startswith(b"\x89HDF") and suffix in (".h5", ".hdf5", ".keras")):
        return "a Keras model", _KERAS.format(path=path.as_posix())
    is_pickle = head[:1] == b"\x80" and suffix in (".pt", ".pth", ".ckpt", ".pkl", ".bin")
    if is_pickle or members & {"data.pkl", "policy.pth", "archive_format"}:
        return "a PyTorch file", _PYTORCH.format()
    if suffix == ".safetensors" and head[8:9] == b"{":
        return "a file of weights with no layers", _PYTORCH.format()
    if head[4:8] == b"TFL3":
        return "a TensorFlow Lite model", _TENSORFLOW.format(flags=f'--tflite "{path}"')
    # An ONNX file starts with its IR version, and a GraphDef with its first node.
    if suffix == ".pb" and head[:1] == b"\n":
        return "a TensorFlow graph", _TENSORFLOW.format(
            flags=f'--graphdef "{path}" --inputs INPUT:0 --outputs OUTPUT:0'
        )
    return None


def _members(path: Path) -> set[str]:
    try:
        with zipfile.ZipFile(path) as archive:
            return {name.rpartition("/")[2] for name in archive.namelist()}
    except zipfile.BadZipFile:
        return set()
