"""A language model generating through its cache on `c`, beside ONNX Runtime and PyTorch, on one thread.

    python -m tests.benchmarks.decoder_c FOLDER [--model distilbert/distilgpt2] [--tokens 32] [--turns 7]

It needs PyTorch and transformers, which downloads the model. FOLDER keeps the exported network, the project and the
bundles for the next run. The engines are built with no settings but one thread, and each export runs its self-test.
ONNX Runtime runs the exported file with all its optimizations, with each present handed back as the next past.
They take turns, and a time is the median of the thread's processor time for a whole text.
"""

import argparse
import runpy
import statistics
import time
from pathlib import Path

from workbench import Workspace  # isort: skip

import numpy as np
import onnxruntime
import torch
import transformers

from workbench.targets.host import cpu_name

PROMPT = "The best way to learn a new language is"


class Step(torch.nn.Module):
    """The model with its cache as plain tensors."""

    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, ids, mask, positions, *past):
        cache = transformers.DynamicCache()
        for layer in range(len(past) // 2):
            cache.update(past[2 * layer], past[2 * layer + 1], layer)
        found = self.model(input_ids=ids, attention_mask=mask, position_ids=positions, past_key_values=cache)
        return found.logits, *(x for layer in found.past_key_values.layers for x in (layer.keys, layer.values))


def export(model, path):
    with torch.no_grad():
        layers = model(torch.zeros(2, 5, dtype=torch.int64), use_cache=True).past_key_values.layers
    past = {f"{n}.{name}": x for n, own in enumerate(layers) for name, x in (("key", own.keys), ("value", own.values))}
    tokens = torch.ones(2, 3, dtype=torch.int64), torch.ones(2, 8, dtype=torch.int64), torch.arange(5, 8).repeat(2, 1)
    step = {0: "batch", 1: "sequence"}
    torch.onnx.export(
        Step(model).eval(),
        (*tokens, *past.values()),
        path,
        input_names=["input_ids", "attention_mask", "position_ids", *(f"past_key_values.{name}" for name in past)],
        output_names=["logits", *(f"present.{name}" for name in past)],
        dynamic_shapes=(step, {0: "batch", 1: "total"}, step, tuple({0: "batch", 2: "past"} for _ in past)),
    )


class ByHand:
    """ONNX Runtime, with a bundle's calls."""

    def __init__(self, path):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])

    def reset(self):
        kept = self._session.get_inputs()[3:]
        self._past, self._length = {x.name: np.zeros((1, x.shape[1], 0, x.shape[3]), np.float32) for x in kept}, 0

    def predict(self, inputs):
        start, self._length = self._length, self._length + inputs["input_ids"].shape[1]
        given = {"attention_mask": np.ones((1, self._length), np.int64)}
        given["position_ids"] = np.arange(start, self._length)[None]
        logits, *present = self._session.run(None, inputs | given | self._past)
        self._past = dict(zip(self._past, present, strict=True))
        return {"logits": logits}


def generate(network, prompt, count):
    network.reset()
    tokens, ids = [], prompt
    for _ in range(count):
        tokens.append(int(network.predict({"input_ids": ids})["logits"][0, -1].argmax()))
        ids = np.array([tokens[-1:]])
    return tokens


def bundles(source, folder):
    if not (project := source.with_suffix(".wbproj")).exists():
        with Workspace() as workspace:
            workspace.set_source(source).result()
            workspace.set_state(workspace.suggested_ties().result()).result()
            workspace.save(project)
    with Workspace(project) as workspace:
        for target in ("ort-cpu", "c"):
            if not (bundle := folder / target).exists():
                engine = workspace.build(target, "fp32", options={"threads": 1}).result()
                workspace.export(engine.name, bundle).result()
            yield target, bundle


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", default="distilbert/distilgpt2")
    parser.add_argument("--tokens", type=int, default=32)
    parser.add_argument("--turns", type=int, default=7)
    arguments = parser.parse_args()
    (folder := arguments.folder.resolve()).mkdir(parents=True, exist_ok=True)
    model = transformers.AutoModelForCausalLM.from_pretrained(arguments.model, dtype=torch.float32).eval()
    tokenizer = transformers.AutoTokenizer.from_pretrained(arguments.model)
    prompt = tokenizer(PROMPT, return_tensors="pt").input_ids
    model.generation_config.eos_token_id = None
    expected = model.generate(prompt, max_new_tokens=arguments.tokens, do_sample=False)[0, prompt.shape[1] :].tolist()
    print(f"PyTorch, on {cpu_name()}: {PROMPT + tokenizer.decode(expected)!r}", flush=True)
    if not (source := folder / f"{Path(arguments.model).name}.onnx").exists():
        export(model, source)
    del model
    exported = dict(bundles(source, folder))
    networks = {name: runpy.run_path(str(bundle / "run.py"))["Network"]() for name, bundle in exported.items()}
    networks[f"ONNX Runtime {onnxruntime.__version__}"] = ByHand(source)
    times, same = {name: [] for name in networks}, {}
    for _ in range(1 + arguments.turns):
        for name, network in networks.items():
            start = time.thread_time()
            tokens = generate(network, prompt.numpy(), arguments.tokens)
            times[name].append((time.thread_time() - start) * 1000 / arguments.tokens)
            same[name] = min(same.get(name, len(tokens)), int(np.equal(tokens, expected).sum()))
    for name, (_, *own) in times.items():
        spread = f"{statistics.median(own):.2f} ms a token ({min(own):.2f} to {max(own):.2f})"
        print(f"{name:<22} {spread}, {same[name]} of {len(expected)} tokens are PyTorch's")


if __name__ == "__main__":
    main()
