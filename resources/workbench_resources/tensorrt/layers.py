"""Reading the engine inspector's report: which layers a plan has, and what each computes in."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Iterable
from typing import Any

from .build import onnx_nodes
from .settings import Settings

# In the order in which a layer's inputs decide: one that reads int8 and adds a half bias is an int8 layer.
_TYPES = {"int8": r"int8", "fp8": r"fp8", "bf16": r"bf16|bfloat16", "fp16": r"fp16|half", "fp32": r"fp32|float"}
_TACTICS = {"int8": r"i8i8|int8", "fp8": r"e4m3|fp8", "tf32": r"tf32"}
# A tactic is named after its kernel, and most kernels after the instruction that they multiply with.
_ON_TENSOR_CORES = r"tensor\d+x\d+x\d+|tensorop|warpgroupsize|[hig]mma|[hsi](?:884|1688|8816|16816|16832)"
_ON_PLAIN_CORES = r"ffma|simt|scudnn|sgemm|dp4a"


def read_layers(report: str, settings: Settings) -> list[dict[str, Any]]:
    """For each layer its `name`, the user's `layers` behind it, its `precision`, and whether it `has_weights`."""
    layers, weighted = [], set(settings.weighted)
    for entry in json.loads(report, strict=False).get("Layers", []):
        layer = entry if isinstance(entry, dict) else {"Name": entry}
        nodes = onnx_nodes(layer.get("Metadata", ""))
        sources = (source for node in nodes for source in settings.sources.get(node, [node]))
        layers.append(
            {
                "name": layer.get("Name", ""),
                "layers": list(dict.fromkeys(sources)),
                "precision": _precision(layer),
                "tensor_cores": _uses_tensor_cores(layer.get("TacticName", "")),
                "has_weights": not weighted.isdisjoint(nodes) and layer.get("LayerType") != "Reformat",
            }
        )
    return layers


def arithmetic(precisions: Iterable[str], asked: str) -> str:
    """Such as "int8, 2 layers fp16". Empty if nothing is known."""
    counts = Counter(filter(None, precisions))
    if not counts:
        return ""
    main = asked if asked in counts else counts.most_common(1)[0][0]
    others = [f"{n} layer{'s' * (n > 1)} {name}" for name, n in counts.most_common() if name != main]
    return ", ".join([main, *others])


def _uses_tensor_cores(tactic: str) -> bool | None:
    if re.search(_ON_TENSOR_CORES, tactic):
        return True
    return False if re.search(_ON_PLAIN_CORES, tactic) else None


def _precision(layer: dict[str, Any]) -> str:
    for name, pattern in _TACTICS.items():
        if re.search(pattern, layer.get("TacticName", "")):
            return name
    for side in ("Inputs", "Outputs"):
        # TensorRT 10 has one field for format and type, and 11 has two.
        fields = [item for tensor in layer.get(side, []) for item in tensor.items()]
        types = " ".join(str(value) for key, value in fields if key.lower().endswith("datatype"))
        for name, pattern in _TYPES.items():
            if re.search(rf"\b(?:{pattern})\b", types, re.IGNORECASE):
                return name
    return ""
