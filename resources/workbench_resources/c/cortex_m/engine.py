"""Runs a network for a Cortex-M on a board that QEMU emulates. It needs NumPy and qemu-system-arm."""

from __future__ import annotations

import io
import json
import shutil
import subprocess
import tempfile
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ...native import Array, checked_inputs

QEMU = "qemu-system-arm"
NO_QEMU = f"{QEMU} is not installed, and an engine for a Cortex-M runs under it."
INSTALL_QEMU = "Install it, as with `sudo apt install qemu-system-arm`, or `brew install qemu`."
FIRMWARE = "serve.elf"
_BAD_INDEX = 6  # As the header numbers its statuses.
# An instruction takes 2^7 ns of the emulated clock. That is several ticks of the timer, so a count is exact.
_SHIFT = 7
_PERIOD, _INSTRUCTIONS_A_PERIOD = 2**24, 5  # As board/serve.c has them.


def problems(folder: Path) -> list[str]:
    found = [] if shutil.which(QEMU) else [f"{NO_QEMU} {INSTALL_QEMU}"]
    if _firmware_in(folder) is None:
        found.append(
            "The network has not been compiled. Install gcc-arm-none-eabi, and run this in the bundle's folder: "
            "cmake -S . -B build && cmake --build build"
        )
    return found


def _firmware_in(folder: Path) -> Path | None:
    return next((path for path in (folder / "build" / FIRMWARE, folder / FIRMWARE) if path.is_file()), None)


class Engine:
    """One emulated board. It takes and gives floats also where the C functions have int8, and converts them here."""

    # What a run takes here is the emulator's time, which says nothing of a board's.
    is_emulated = True

    def __init__(self, folder: Path) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._lock = threading.Lock()
        if found := problems(folder):
            raise RuntimeError("\n".join(found))
        self.description = json.loads((folder / "engine.json").read_bytes())
        self._board, self._quantized = self.description["board"], self.description["quantized"]
        self.device_name, self.state = self._board["title"], self.description.get("state")
        self._scratch = tempfile.TemporaryDirectory()
        self._folder = Path(self._scratch.name)
        shutil.copyfile(str(_firmware_in(folder)), self._folder / FIRMWARE)
        command = [QEMU, "-machine", self._board["machine"], "-kernel", FIRMWARE, "-icount", f"shift={_SHIFT}"]
        command += ["-nodefaults", "-display", "none", "-semihosting-config", "enable=on,target=native"]
        with (self._folder / "log").open("wb") as log:
            pipe = subprocess.PIPE
            self._process = subprocess.Popen(command, 0, stdin=pipe, stdout=pipe, stderr=log, cwd=self._folder)

    def run(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        """One batch in, one batch out, both by name. Raises ValueError for inputs that the network cannot take."""
        reply, outputs = self._ask(b"r", self._packed(inputs)), {}
        for port in self.description["outputs"]:
            used = int(_read(reply, "uint32", 1)[0]) if "counted_axis" in port else None
            shape = [-1 if axis == port.get("counted_axis") else size for axis, size in enumerate(port["shape"])]
            array = _read(reply, port["dtype"], int(np.prod(port["shape"])))[:used].reshape(shape)
            if parameters := self._quantized["outputs"].get(port["name"]):
                array = (array.astype(np.float32) - parameters["zero_point"]) * np.float32(parameters["scale"])
            outputs[port["name"]] = array
        return outputs

    def reset(self, stream: int | None = None) -> None:
        """Start a new sequence, in every stream or in one."""
        from ...state import checked_stream  # Only for: state

        stream = checked_stream(self.state, stream)
        self._ask(b"z", np.int32(-1 if stream is None else stream).tobytes())

    def count(self, inputs: Mapping[str, Array]) -> dict[str, Any]:
        """The `instructions` of one run, those of its `steps`, and its `stack_bytes`. It advances any state."""
        reply = self._ask(b"c", self._packed(inputs))
        stack = int(_read(reply, "uint32", 1)[0])
        periods, ticks = _read(reply, "uint32", 2 * (len(self.description["steps"]) + 3)).reshape(-1, 2).T.astype(float)
        ticks_each = self._board["hertz"] * 2**_SHIFT / 1e9
        counts = np.rint((periods * _PERIOD + ticks) / ticks_each) - periods * _INSTRUCTIONS_A_PERIOD
        nothing, whole, no_step, *steps = map(int, counts)
        return {"instructions": whole - nothing, "steps": [each - no_step for each in steps], "stack_bytes": stack}

    def close(self) -> None:
        if (process := self._process) is not None:
            self._process = None
            process.kill()
            process.communicate()
            self._scratch.cleanup()

    def __del__(self) -> None:
        self.close()

    def _packed(self, inputs: Mapping[str, Array]) -> bytes:
        given = {name: self._in_int8(name, array) for name, array in inputs.items()}
        return b"".join(array.tobytes() for array in checked_inputs(self.description["inputs"], given))

    def _ask(self, command: bytes, request: bytes) -> io.BytesIO:
        with self._lock:
            if (process := self._process) is None or not process.stdin or not process.stdout:
                raise RuntimeError("The engine has been closed.")
            (self._folder / "request").write_bytes(request)
            try:
                process.stdin.write(command)
                has_answered = process.stdout.read(1) == command
            except OSError:
                has_answered = False
            if not has_answered:
                said = (self._folder / "log").read_text("utf-8", "replace").strip().splitlines()[-2:]
                raise RuntimeError(f"The emulated board has stopped. It needs QEMU 7.2 or later. {' '.join(said)}")
            reply = io.BytesIO((self._folder / "reply").read_bytes())
        if status := _read(reply, "uint32", 1)[0]:
            problem = reply.read().decode(errors="replace")
            if status == _BAD_INDEX:
                raise ValueError(f"{problem} Check that the inputs were made for this network.")
            raise RuntimeError(problem)
        return reply

    def _in_int8(self, name: str, array: Array) -> Array:
        if (parameters := self._quantized["inputs"].get(name)) is None:
            return array
        with np.errstate(over="ignore"):
            steps = np.asarray(array, np.float32) / np.float32(parameters["scale"])
        if np.isnan(steps).any():
            raise ValueError(f"The input '{name}' holds a NaN, and the engine takes it as int8, which has none.")
        return np.asarray((np.rint(steps) + parameters["zero_point"]).clip(-128, 127), np.int8)


def _read(stream: io.BytesIO, dtype: str, count: int) -> Array:
    return np.frombuffer(stream.read(count * np.dtype(dtype).itemsize), dtype).copy()
