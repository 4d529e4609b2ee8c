"""Serves a bundle's engine through Triton's Python backend. The bundle is the folder `bundle` beside this file."""

from __future__ import annotations

import runpy
from pathlib import Path
from typing import Any

import numpy as np
import triton_python_backend_utils as triton

Arrays = dict[str, Any]


class TritonPythonModel:
    def initialize(self, args: dict[str, str]) -> None:
        network = runpy.run_path(str(Path(__file__).parent / "bundle" / "run.py"))["Network"]
        self._network = network(args["model_instance_device_id"] if args["model_instance_kind"] == "GPU" else None)
        self._manifest = self._network.manifest

    def execute(self, requests: list[Any]) -> list[Any]:
        """Requests that Triton has batched share their runs. If that fails, each gets its own answer or error."""
        if self._manifest.get("state"):
            return list(map(self._step, requests))
        inputs = [self._inputs_of(request) for request in requests]
        if self._manifest["batched"] and len(inputs) > 1:
            ends = np.cumsum([len(next(iter(each.values()))) for each in inputs])
            try:
                joined = self._network.predict({name: np.concatenate([x[name] for x in inputs]) for name in inputs[0]})
            except (ValueError, RuntimeError):
                joined = {}
            if joined and all(len(array) == ends[-1] for array in joined.values()):
                parts = zip(*(np.split(array, ends[:-1]) for array in joined.values()), strict=True)
                return [self._response(dict(zip(joined, part, strict=True))) for part in parts]
        return [self._answer(each) for each in inputs]

    def _step(self, request: Any) -> Any:
        """The sequence batcher gives this instance one sequence at a time, and says when one starts."""
        if triton.get_input_tensor_by_name(request, "workbench.start").as_numpy().any():
            self._network.reset()
        return self._answer(self._inputs_of(request))

    def _inputs_of(self, request: Any) -> Arrays:
        """Triton has no scalars, so those have an axis of one more."""
        arrays = {}
        for tensor in self._manifest["inputs"]:
            array = triton.get_input_tensor_by_name(request, tensor["name"]).as_numpy()
            arrays[tensor["name"]] = array[..., 0] if array.ndim > len(tensor["shape"]) else array
        return arrays

    def _answer(self, inputs: Arrays) -> Any:
        try:
            return self._response(self._network.predict(inputs))
        except (ValueError, RuntimeError) as error:
            return triton.InferenceResponse(output_tensors=[], error=triton.TritonError(str(error)))

    def _response(self, outputs: Arrays) -> Any:
        scalar = int(self._manifest["batched"])
        arrays = {name: array[..., None] if array.ndim == scalar else array for name, array in outputs.items()}
        tensors = [triton.Tensor(name, np.ascontiguousarray(array)) for name, array in arrays.items()]
        return triton.InferenceResponse(output_tensors=tensors)
