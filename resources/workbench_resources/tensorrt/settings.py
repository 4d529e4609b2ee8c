"""`engine.json`: how the plan is built and run."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

SETTINGS_FILE = "engine.json"
RTX = "tensorrt_rtx"


@dataclass(frozen=True)
class Settings:
    module: str  # "tensorrt" or "tensorrt_rtx".
    network: str = "model.onnx"
    precision: str = "fp32"
    # The smallest, the usual and the largest shape of each input.
    shapes: dict[str, list[list[int]]] = field(default_factory=dict)
    # NumPy's name for the type of each output. TensorRT itself narrows float64.
    outputs: dict[str, str] = field(default_factory=dict)
    # For each input that holds indices, the length of the axis that they are for. The runtime does not check them.
    index_ranges: dict[str, int] = field(default_factory=dict)
    workspace_mb: int = 0
    optimization_level: int = 3
    timing_cache: bool = False
    version_compatible: bool = False
    hardware_compatibility: str = "none"
    compute_capabilities: list[str] = field(default_factory=list)
    cuda_graph: bool = True
    # The user's layers behind each node, and the nodes that multiply by weights.
    sources: dict[str, list[str]] = field(default_factory=dict)
    weighted: list[str] = field(default_factory=list)
    # What it keeps between steps, as `state.py` describes it.
    state: dict[str, Any] | None = None

    @property
    def title(self) -> str:
        return "TensorRT-RTX" if self.module == RTX else "TensorRT"

    @property
    def inputs_in_plan(self) -> dict[str, str]:
        """Each input's own name, by its name in the plan. The parser renames one that is also an output."""
        return {f"__{name}" if name in self.outputs else name: name for name in self.shapes}

    @classmethod
    def read(cls, folder: Path) -> Settings:
        return cls(**json.loads((folder / SETTINGS_FILE).read_bytes()))

    def write(self, folder: Path) -> None:
        lines = [
            f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in asdict(self).items() if value is not None
        ]
        (folder / SETTINGS_FILE).write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")
