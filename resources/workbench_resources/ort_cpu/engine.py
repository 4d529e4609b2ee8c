"""Runs `model.onnx` with ONNX Runtime on the CPU."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

OPTIONS_FILE = "engine.json"


class Engine:
    def __init__(self, folder: Path, threads: int | None = None) -> None:
        # ONNX Runtime reports to its makers from the moment it is imported, unless this is set first.
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        try:
            import onnxruntime
        except ImportError as error:
            raise RuntimeError("ONNX Runtime is not installed. Run: pip install -r requirements.txt") from error

        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4  # Errors arrive as exceptions.
        stored = json.loads((folder / OPTIONS_FILE).read_text())
        options.intra_op_num_threads = threads or stored["threads"]
        self.switched_on = stored.get("switched_on", [])
        for entry in self.switched_on:
            options.add_session_config_entry(entry, "1")
        self.disabled_optimizers = stored.get("disabled_optimizers", [])
        self.session = onnxruntime.InferenceSession(
            str(folder / "model.onnx"),
            options,
            providers=["CPUExecutionProvider"],
            enable_fallback=0,
            disabled_optimizers=self.disabled_optimizers,
        )
        self._outputs = [output.name for output in self.session.get_outputs()]
        self.state = stored.get("state")
        if self.state:
            from ..state import HostState  # Only for: state

            self.held = HostState(self.state)

    def run(self, inputs: dict[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
        """One batch in, one batch out, both by name."""
        return self.held.step(self._run, inputs) if self.state else self._run(inputs)

    def reset(self, stream: int | None = None) -> None:
        """Start a new sequence, in every stream or in one."""
        self.held.reset(stream)

    @property
    def cache_length(self) -> int:
        return self.held.length

    def _run(self, inputs: dict[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
        return dict(zip(self._outputs, self.session.run(None, inputs), strict=True))
