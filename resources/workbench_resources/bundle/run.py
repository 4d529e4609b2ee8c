"""Run this bundle's engine, or test it.

python run.py --check
python run.py --self-test
python run.py --input in.npz --output out.npz
python run.py --image FILE... [--output out.npz]
python run.py --measure results.json [--label NAME]

An engine for a GPU takes the first, or the one named by --device cuda:1, or vulkan:1 for a Vulkan engine.
The exit status is 0 when done, 1 if the test fails, 2 for bad input, and 3 if this machine cannot run the engine.
A test that could not tell wrong weights from right ones ends in "not checked", and says why.
"""

from __future__ import annotations

import argparse
import hashlib
import importlib.util
import inspect
import json
import os
import sys
import threading
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

FAILED, BAD_INPUT, CANNOT_RUN = 1, 2, 3
FOLDER = Path(__file__).resolve().parent
MOST_RUNS = 10_000  # That --measure times.
PASSED, NOT_CHECKED = "Self-test passed.", "Self-test: not checked."

try:
    import numpy as np
    from numpy.typing import NDArray
except ImportError:
    print("NumPy is not installed. Run: pip install -r requirements.txt", file=sys.stderr)
    sys.exit(CANNOT_RUN)

Arrays = dict[str, NDArray[Any]]
_loading = threading.RLock()


class Network:
    """The engine, for any number of samples: `Network().predict({"input name": array})`. Threads take it in turns.

    If it keeps state, it follows one sequence, whichever thread calls it. Give each sequence a Network of its own.
    """

    def __init__(self, device: int | str | None = None) -> None:
        """`device` chooses the GPU of an engine that runs on one, as 1 or "cuda:1"."""
        self.manifest, self._turn = read_manifest(), threading.RLock()
        self.state = self.manifest.get("state")
        chosen, requires = check_machine(device), self.manifest["requires"]
        try:
            self.engine = own_module("engine").Engine(FOLDER, **chosen)
        except (RuntimeError, ValueError):
            raise
        except Exception as error:  # A runtime's errors have no base class of their own.
            hints = own_module("machine").older_packages(requires) or ["Run: python run.py --self-test"]
            raise RuntimeError("\n".join([f"The engine does not load: {error}", *hints])) from error

    def predict(self, inputs: Arrays) -> Arrays:
        """Arrays go in as they are, except for uint8 pictures, which are prepared as image files are."""
        if len(inputs) == 1 and (found := self.pictures_in(*inputs.values())):
            samples = [self.prepared(picture)[0] for picture in found[0]]
            if not self.manifest["batched"] and len(samples) > 1:
                raise ValueError(f"The network takes one picture at a time, and the array holds {len(samples)}.")
            inputs = {next(iter(inputs)): np.stack(samples) if self.manifest["batched"] else samples[0]}
        inputs = self._checked(inputs)
        if self.state and self.manifest["batched"]:
            return self._steps(inputs)
        if not self.manifest["batched"]:
            return self.run_batch(inputs)
        batch, count = self.manifest["batch"], len(next(iter(inputs.values())))
        pieces, done = self._overlapped(inputs, batch, count // batch)
        for start in range(done, count, batch):
            rows = np.arange(start, start + batch).clip(max=count - 1)  # A short last batch is padded.
            outputs = self.run_batch({name: array[rows] for name, array in inputs.items()})
            used = min(batch, count - start)  # An output may hold several rows for each sample.
            pieces.append({name: array[: len(array) * used // batch] for name, array in outputs.items()})
        return {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}

    def reset(self, stream: int | None = None) -> None:
        """Start a new sequence: in every stream, or in the one that this row of a batch has."""
        if not self.state:
            raise ValueError("The network keeps no state, so there is nothing to reset.")
        with self._turn:
            self.engine.reset(stream)

    @property
    def cache_length(self) -> int:
        """How many positions the key-value cache holds. It is 0 if there is none."""
        return int(self.engine.cache_length) if self.state and self.state["cache"] else 0

    def _steps(self, inputs: Arrays) -> Arrays:
        """Each batch of rows is a step. No other thread's comes between them."""
        batch, count = self.manifest["batch"], len(next(iter(inputs.values())))
        if count % batch:
            raise ValueError(f"Each step takes a row for each of the {batch} streams, and {count} rows were given.")
        with self._turn:
            own_module("state").length_after(self.state, self.cache_length, inputs, count // batch)  # Only for: state
            steps = [{name: array[at : at + batch] for name, array in inputs.items()} for at in range(0, count, batch)]
            pieces = list(map(self.run_batch, steps))
        return pieces[0] if count == batch else {name: np.concatenate([x[name] for x in pieces]) for name in pieces[0]}

    def _overlapped(self, inputs: Arrays, batch: int, batches: int) -> tuple[list[Arrays], int]:
        """The outputs of the whole batches and their number of samples, if the engine can copy while it computes."""
        varies = self.manifest.get("shape_ranges") or any("trials" in each for each in self.manifest["inputs"])
        if batches < 2 or not hasattr(self.engine, "run_batches") or varies:
            return [], 0
        stacked = {name: x[: batches * batch].reshape(batches, batch, *x.shape[1:]) for name, x in inputs.items()}
        with self._turn:
            outputs = self.engine.run_batches(stacked, batches)
        return [{name: x.reshape(batches * x.shape[1], *x.shape[2:]) for name, x in outputs.items()}], batches * batch

    def run_batch(self, inputs: Arrays) -> Arrays:
        """Raises ValueError for inputs that the network refuses, such as an index out of range."""
        with self._turn:
            try:
                return dict(self.engine.run(inputs))
            except (RuntimeError, ValueError):
                raise
            except Exception as error:  # ONNX Runtime's errors have no base class of their own.
                raise ValueError(f"The network fails on these inputs: {error}") from error

    def predict_images(self, paths: Sequence[str | Path]) -> Arrays:
        """Prepare image files as the manifest says, and run them. Each output has a row for each."""
        if not paths:
            raise ValueError("No images were given.")
        samples, name = [self.prepared(path)[0] for path in paths], self.manifest["inputs"][0]["name"]
        if len({sample.shape for sample in samples}) > 1:
            raise ValueError("The pictures differ in size, and so may their outputs. Run them one at a time.")
        if self.manifest["batched"]:
            return self.predict({name: np.stack(samples)})
        results = [self.predict({name: sample}) for sample in samples]
        return {name: np.stack([result[name] for result in results]) for name in results[0]}

    def prepared(self, picture: Any) -> tuple[NDArray[Any], Any]:
        """One sample from a path, a Pillow image or an array of bytes, and where the picture lies in it."""
        values, placement = self.required_picture_input().prepared(picture)
        shape = self.manifest["inputs"][0]["shape"][int(self.manifest["batched"]) :]
        is_fixed = all(isinstance(size, int) for size in shape)
        return values.reshape(shape if is_fixed else (1,) * (len(shape) - values.ndim) + values.shape), placement

    def pictures_in(self, array: Any) -> tuple[list[NDArray[Any]], bool] | None:
        """Those of an array of bytes, and whether it is a single one. None for what goes in as it is."""
        if not isinstance(array, np.ndarray) or array.dtype != np.uint8 or not self.manifest["inputs"]:
            return None
        tensor, skipped = self.manifest["inputs"][0], int(self.manifest["batched"])
        is_own = tensor["dtype"] == "uint8" and list(array.shape[skipped:]) == tensor["shape"][skipped:]
        if is_own or (wanted := self._picture_input()) is None:
            return None
        is_one = wanted.is_one(array)
        rows = wanted.batch_of(array[None] if is_one else array)
        return None if rows is None else (list(rows), is_one)

    def required_picture_input(self) -> Any:
        if (wanted := self._picture_input()) is None:
            raise ValueError(
                "This bundle has no preprocessing for images. Give it arrays, or if the network does take images, "
                "give the project some as its data and export it again."
            )
        return wanted

    def _picture_input(self) -> Any:
        steps, inputs = self.manifest["preprocessing"], self.manifest["inputs"]
        if not steps or len(inputs) != 1:
            return None
        try:
            pictures = own_module("pictures")  # Only for: pictures
        except ImportError as error:
            raise RuntimeError("Reading images needs Pillow. Run: pip install -r requirements.txt") from error
        shape = [
            size if isinstance(size, int) else None for size in inputs[0]["shape"][int(self.manifest["batched"]) :]
        ]
        return pictures.PictureInput.of(shape, inputs[0]["dtype"], steps, inputs[0].get("limits", ()))

    def _checked(self, given: Arrays) -> Arrays:
        arrays, skipped, named = {}, int(self.manifest["batched"]), dict[str, int]()
        for tensor in self.manifest["inputs"]:
            name, wanted = tensor["name"], tensor["shape"]
            if name not in given:
                raise ValueError(f"The input '{name}' is missing. The arrays given are: {', '.join(given)}.")
            array = arrays[name] = np.asarray(given[name], tensor["dtype"], order="C")
            if array.dtype.kind != "f" and not np.array_equal(array, given[name]):
                raise ValueError(f"The input '{name}' takes {array.dtype}, which cannot hold the values given.")
            least, most = self.manifest.get("shape_ranges", {}).get(name, (wanted, wanted))
            # A size that is a name or None is open.
            axes = list(zip(least, array.shape, most, strict=False))[skipped:]
            fits = all(low <= size <= high for low, size, high in axes if isinstance(low, int))
            if array.ndim != len(wanted) or not fits or not (array.size or "limits" in tensor):
                low, high = (["samples"] * skipped + shape[skipped:] for shape in (least, most))
                expected = f"{low}" if low == high else f"from {low} to {high}"
                raise ValueError(f"The input '{name}' has shape {list(array.shape)}, but must be {expected}.")
            check_ranges(tensor, array.shape, named)
        if skipped and len({len(array) for array in arrays.values()}) > 1:
            raise ValueError("The inputs hold different numbers of samples.")
        return arrays


def check_ranges(tensor: dict[str, Any], shape: Sequence[int], named: dict[str, int]) -> None:
    """`named` collects the size of each range, which all axes that have it share."""
    for axis, (own, size, (low, high, *_)) in enumerate(zip(tensor["shape"], shape, tensor.get("limits", ()))):  # noqa: B905
        place = f"The input '{tensor['name']}' has {size} along axis {axis}"
        if not isinstance(own, int) and not low <= size <= (high or size):
            raise ValueError(f"{place}, where the engine takes {low} {f'to {high}' if high else 'or more'}.")
        if ":" in str(own) and named.setdefault(own, size) != size:
            raise ValueError(f"{place}, and another has {named[own]} for the same range, {own}.")


def check_machine(device: int | str | None) -> dict[str, int]:
    """Raises RuntimeError with all that this machine lacks, or gives the engine's `device_argument`."""
    chosen, engine = device_argument(device), own_module("engine")
    problems = engine.problems(FOLDER) if hasattr(engine, "problems") else []
    problems += engine.device_problems(FOLDER, **chosen) if hasattr(engine, "device_problems") else []
    problems += own_module("machine").missing(read_manifest()["requires"], **chosen)
    if problems:
        raise RuntimeError("\n".join(problems))
    return chosen


def device_argument(device: int | str | None) -> dict[str, int]:
    """What tells `engine.py` of the chosen GPU."""
    if device is None:
        return {}
    if "device" not in inspect.signature(own_module("engine").Engine).parameters:
        if device == "cpu":
            return {}
        raise ValueError(f"This engine runs on the CPU, and not on '{device}'. Leave the device out.")
    kind = getattr(own_module("engine"), "DEVICE_KIND", "cuda")
    index = str(device).removeprefix(f"{kind}:")
    if not (index.isdecimal() and len(index) <= 4):
        example = "an NVIDIA GPU" if kind == "cuda" else "a Vulkan device"
        raise ValueError(f"This engine has no device '{device}'. Give {example}, such as {kind}:1.")
    return {"device": int(index)}


def own_module(stem: str) -> Any:
    """A file of this bundle, loaded by path and as a package of its own, so that a program can hold several bundles."""
    name = f"{stem}_{hashlib.sha256(bytes(FOLDER)).hexdigest()[:16]}"
    with _loading:
        if name not in sys.modules:
            path = FOLDER / f"{stem}.py"
            spec = importlib.util.spec_from_file_location(name, path, submodule_search_locations=[str(FOLDER)])
            assert spec is not None and spec.loader is not None
            sys.modules[name] = importlib.util.module_from_spec(spec)
            try:
                spec.loader.exec_module(sys.modules[name])
            except BaseException:
                del sys.modules[name]
                raise
        return sys.modules[name]


def read_manifest() -> Any:
    return json.loads((FOLDER / "manifest.json").read_bytes())


def damaged_files(folder: Path, digests: dict[str, str]) -> list[str]:
    """A sentence for each file that is missing, or is not as it was exported."""
    problems = []
    for name, digest in digests.items():
        if not (folder / name).is_file():
            problems.append(f"{name} is missing.")
        elif hashlib.sha256((folder / name).read_bytes()).hexdigest() != digest:
            problems.append(f"{name} has changed since it was exported.")
    return problems


def files_are_whole(*, will_rebuild: bool = False) -> bool:
    """A file that has been built anew on this machine, or is about to be, no longer counts."""
    manifest = read_manifest()
    rebuildable = manifest.get("rebuildable", [])
    exempt = [name for name in rebuildable if will_rebuild or (FOLDER / "local" / name).is_file()]
    problems = damaged_files(FOLDER, {name: sha for name, sha in manifest["files"].items() if name not in exempt})
    if problems and all(problem.startswith(tuple(rebuildable)) for problem in problems):
        problems.append("Build it again from the bundled network: python run.py --rebuild")
    for problem in problems:
        print(problem)
    return not problems


def check(results: Path | None, label: str | None, device: str | None) -> bool:
    """Runs the self-test, and then times the engine if `results` says where to write that."""
    if results:
        own_module("saving").check_results_file(results)
        label = checked_label(label)
    if not files_are_whole():
        print("Self-test FAILED.")
        return False
    network = Network(device)
    passed, lines = own_module("checking").self_test(network, FOLDER / "vectors")
    not_checked = own_module("checking").why_not_checked(FOLDER / "vectors")
    print("\n".join([*lines, not_checked] if passed and not_checked else lines))
    print("Self-test FAILED." if not passed else NOT_CHECKED if not_checked else PASSED)
    if passed and results:
        device_name = getattr(network.engine, "device_name", "") or own_module("machine").cpu_name()
        found = own_module("measuring").measure(network, FOLDER / "vectors", device_name, MOST_RUNS)
        own_module("saving").write_results(results, found | {"machine": label, "self_test": lines})
        print(f"To add this to the project: workbench import PROJECT {results.name}")
    return bool(passed)


def checked_label(given: str | None) -> str:
    """What the results call this machine. That is never its host name, unless the user gives that."""
    labels = own_module("label")
    label: str = given if given is not None else os.environ.get(labels.VARIABLE) or labels.default_label()
    if not labels.is_label(label):
        raise ValueError(f"{label!r} cannot label a machine. Give one line of up to {labels.LONGEST_LABEL} characters.")
    return label


def run_file(source: Path, destination: Path, device: str | None) -> None:
    if source.resolve() == destination.resolve():
        raise ValueError("The outputs would overwrite the inputs. Give --output another file.")
    own_module("saving").check_arrays_file(destination)
    stored = np.load(source)
    if isinstance(stored, np.ndarray):
        stored = {read_manifest()["inputs"][0]["name"]: stored}
    own_module("saving").write_arrays(destination, Network(device).predict(dict(stored)))


def run_images(paths: list[Path], destination: Path | None, device: str | None) -> None:
    if destination:
        own_module("saving").check_arrays_file(destination)
    network = Network(device)
    network.required_picture_input()
    kind = network.manifest["answers"]["kind"]
    predictor = own_module("answers").Predictor(network, FOLDER)  # Only for: pictures
    for path, found in zip(paths, predictor.predict(paths), strict=True):
        if found.classes:
            best = found.classes[0]
            print(f"{path}: class {best.index}" + f" ({best.name})" * bool(predictor.class_names))
        elif kind == "boxes":
            print(f"{path}: {len(found.boxes)} found")
            for box in found.boxes:
                corners = f"{box.left:.0f},{box.top:.0f} to {box.right:.0f},{box.bottom:.0f}"
                print(f"  {box.name} {box.score:.2f} from {corners}")
        else:
            print(f"{path}: {next(iter(found.outputs))} of shape {list(found.output.shape)}")
    if destination and network.state:
        network.reset()
    if destination:
        own_module("saving").write_arrays(destination, network.predict_images(paths))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--check", action="store_true", help="say what this machine lacks, and run nothing")
    parser.add_argument("--self-test", action="store_true", help="check the files, and the engine on the vectors")
    parser.add_argument("--input", type=Path, help="an .npz file with an array named after each input")
    parser.add_argument("--image", type=Path, nargs="+", metavar="FILE", help="images, in place of --input")
    parser.add_argument("--output", type=Path, help="the .npz file to write")
    parser.add_argument("--measure", type=Path, metavar="FILE", help="test and time the engine, and write a .json")
    parser.add_argument("--label", help="what the results of --measure call this machine")
    parser.add_argument("--rebuild", action="store_true", help="first build a plan anew for this machine")
    parser.add_argument("--device", help="the GPU to use, such as cuda:1 or vulkan:1")
    arguments = parser.parse_args()
    rebuilds, checks = arguments.rebuild, arguments.self_test or arguments.measure
    if arguments.input and arguments.image:
        parser.error("give --input or --image, and not both")
    is_paired = bool(arguments.input) == bool(arguments.output)
    if not arguments.image and not (is_paired and (rebuilds or checks or arguments.input or arguments.check)):
        parser.error("give --check, --self-test, --measure, --image, or both --input and --output")
    sys.dont_write_bytecode = True
    try:
        if arguments.check:
            check_machine(arguments.device)
            print("This machine has the packages and the hardware. --self-test settles whether the engine runs.")
        if rebuilds:
            if not read_manifest().get("rebuildable"):
                raise ValueError("This bundle holds no plan to rebuild.")
            if not files_are_whole(will_rebuild=True):
                return FAILED
            own_module("engine").rebuild(FOLDER, **device_argument(arguments.device))
            print("Built for this machine.")
        if checks and not check(arguments.measure, arguments.label, arguments.device):
            return FAILED
        if arguments.input:
            run_file(arguments.input, arguments.output, arguments.device)
        if arguments.image:
            run_images(arguments.image, arguments.output, arguments.device)
    except RuntimeError as error:
        print(error, file=sys.stderr)
        return CANNOT_RUN
    except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
        print(error, file=sys.stderr)
        return BAD_INPUT
    return 0


if __name__ == "__main__":
    sys.exit(main())
