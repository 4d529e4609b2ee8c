import csv
import re
from math import erf

import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import save_file

from tests.support import real_file
from workbench.base.errors import InputError, WorkbenchError
from workbench.jobs.reporter import Reporter
from workbench.network.builtin import BUILTINS
from workbench.network.graph import inputs_of
from workbench.network.importers.pretrained import hub
from workbench.network.importers.pretrained.hub import weights_file
from workbench.network.importers.pretrained.importer import read_pretrained
from workbench.network.reference.evaluator import Reference
from workbench.network.source import Source
from workbench.project.recipe import WorkingNetwork
from workbench.workspace.operations.network import _own_data

WIDTH, HEADS, PATCH = 24, 12, 4


def tiny_vit():
    """Two blocks, for images of 3 × 3 patches."""
    layers = {
        "vit.embeddings.patch_embeddings.projection": (WIDTH, 3, PATCH, PATCH),
        "vit.layernorm": (WIDTH,),
        "classifier": (5, WIDTH),
    }
    block = dict.fromkeys(
        [*(f"attention.attention.{part}" for part in ("query", "key", "value")), "attention.output.dense"],
        (WIDTH, WIDTH),
    )
    block |= {
        "layernorm_before": (WIDTH,),
        "layernorm_after": (WIDTH,),
        "intermediate.dense": (40, WIDTH),
        "output.dense": (WIDTH, 40),
    }
    layers |= {f"vit.encoder.layer.{index}.{name}": shape for index in (0, 1) for name, shape in block.items()}
    shapes = {"vit.embeddings.cls_token": (1, 1, WIDTH), "vit.embeddings.position_embeddings": (1, 10, WIDTH)}
    for name, shape in layers.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    generator = np.random.default_rng(0)
    return {name: generator.normal(0, 0.4, shape).astype(np.float32) for name, shape in shapes.items()}


def evaluate_vit(weights, image):
    def dense(x, name):
        return x @ weights[f"{name}.weight"].reshape(-1, x.shape[-1]).T + weights[f"{name}.bias"]

    def normalize(x, name):
        return (x - x.mean(1, keepdims=True)) / x.std(1, keepdims=True) * weights[f"{name}.weight"] + weights[
            f"{name}.bias"
        ]

    corners = range(0, image.shape[1], PATCH)
    patches = np.array([image[:, i : i + PATCH, j : j + PATCH].ravel() for i in corners for j in corners])
    x = np.vstack(
        [weights["vit.embeddings.cls_token"][0], dense(patches, "vit.embeddings.patch_embeddings.projection")]
    )
    x = x + weights["vit.embeddings.position_embeddings"][0]
    for block in ("vit.encoder.layer.0", "vit.encoder.layer.1"):
        y, heads = normalize(x, f"{block}.layernorm_before"), []
        parts = [
            np.hsplit(dense(y, f"{block}.attention.attention.{part}"), HEADS) for part in ("query", "key", "value")
        ]
        for query, key, value in zip(*parts, strict=True):
            shares = np.exp(query @ key.T / np.sqrt(WIDTH / HEADS))
            heads.append(shares / shares.sum(1, keepdims=True) @ value)
        x = x + dense(np.hstack(heads), f"{block}.attention.output.dense")
        y = dense(normalize(x, f"{block}.layernorm_after"), f"{block}.intermediate.dense")
        x = x + dense(y / 2 * (1 + np.vectorize(erf)(y / np.sqrt(2))), f"{block}.output.dense")
    return dense(normalize(x, "vit.layernorm")[0], "classifier")


def test_a_vision_transformer_computes_its_definition_for_any_batch(tmp_path):
    weights = tiny_vit()
    save_file(weights, tmp_path / "weights")
    model = read_pretrained("pretrained:vit-base", tmp_path / "weights")
    assert (inputs_of(model)[0].shape, model.opset_imports) == (("batch", 3, 12, 12), {"": 17})
    for batch in (1, 3):
        images = np.random.default_rng(batch).uniform(-1, 1, (batch, 3, 12, 12))
        logits = Reference(model).run({"image": images.astype(np.float32)})["logits"]
        np.testing.assert_allclose(logits, [evaluate_vit(weights, image) for image in images], rtol=1e-4, atol=1e-5)


def test_the_real_vision_transformer_recognizes_photos():
    labels = real_file("photos/calibration/labels.csv")
    try:
        path = weights_file("pretrained:vit-base", Reporter(), may_download=True)
    except WorkbenchError as error:
        pytest.skip(f"needs the weights: {error.problem}")
    rows = list(csv.DictReader(labels.read_text().splitlines()))[:2]
    photos = [Image.open(labels.parent / row["file"]).convert("RGB").resize((224, 224)) for row in rows]
    images = np.array(photos, np.float32).transpose(0, 3, 1, 2) / 127.5 - 1
    logits = Reference(read_pretrained("pretrained:vit-base", path)).run({"image": images})["logits"]
    assert logits.argmax(1).tolist() == [int(row["class_index"]) for row in rows]


def tiny_mobilenet(pools_before_head):
    """One block of each kind: with no expansion, strided, with a shortcut, and a plain convolution."""
    shapes = {"conv_stem": (4, 3, 3, 3), "bn1": (4,), "conv_head": (7, 6, 1, 1), "classifier": (5, 7)}
    shapes |= {} if pools_before_head else {"bn2": (7,)}
    blocks = {
        "0.0": {"conv_dw": (4, 1, 3, 3), "bn1": (4,), "conv_pw": (3, 4, 1, 1), "bn2": (3,)},
        "5.0": {"conv": (6, 3, 1, 1), "bn1": (6,)},
    }
    for name in ("2.0", "2.1"):
        blocks[name] = {"conv_pw": (8, 3, 1, 1), "bn1": (8,), "conv_dw": (8, 1, 5, 5), "bn2": (8,)}
        blocks[name] |= {"se.conv_reduce": (2, 8, 1, 1), "se.conv_expand": (8, 2, 1, 1)}
        blocks[name] |= {"conv_pwl": (3, 8, 1, 1), "bn3": (3,)}
    shapes |= {f"blocks.{block}.{name}": shape for block, layers in blocks.items() for name, shape in layers.items()}
    generator, weights = np.random.default_rng(0), {}
    for name, shape in shapes.items():
        weights[f"{name}.weight"] = generator.normal(0, 0.7, shape)
        weights |= {f"{name}.{part}": generator.normal(0, 0.5, shape[:1]) for part in ("bias", "running_mean")}
        weights[f"{name}.running_var"] = generator.uniform(0.5, 2, shape[:1])
    return {name: array.astype(np.float32) for name, array in weights.items()}


def evaluate_mobilenet(weights, image, is_v3):
    """With the channels last."""

    def gate(x):
        return np.clip(x / 6 + 0.5, 0, 1) if is_v3 else 1 / (1 + np.exp(-x))

    def swish(x):
        return x * gate(x)

    def early(x):
        return np.maximum(x, 0) if is_v3 else swish(x)

    def dense(x, name):
        return weights[f"{name}.weight"].reshape(-1, len(x)) @ x + weights[f"{name}.bias"]

    def convolve(x, name, norm, stride=1):
        kernels = weights[f"{name}.weight"]
        size = kernels.shape[-1]
        padded = np.pad(x, [(size // 2, size // 2)] * 2 + [(0, 0)])
        windows = np.lib.stride_tricks.sliding_window_view(padded, (size, size), (0, 1))[::stride, ::stride]
        y = np.einsum("yxcij,cuij->yxc" if name.endswith("dw") else "yxcij,fcij->yxf", windows, kernels)
        y = (y - weights[f"{norm}.running_mean"]) / np.sqrt(weights[f"{norm}.running_var"] + 1e-5)
        return y * weights[f"{norm}.weight"] + weights[f"{norm}.bias"]

    def inverted_residual(x, name, stride):
        x = swish(convolve(x, f"{name}.conv_pw", f"{name}.bn1"))
        x = swish(convolve(x, f"{name}.conv_dw", f"{name}.bn2", stride))
        x = x * gate(dense(early(dense(x.mean((0, 1)), f"{name}.se.conv_reduce")), f"{name}.se.conv_expand"))
        return convolve(x, f"{name}.conv_pwl", f"{name}.bn3")

    x = swish(convolve(image.transpose(1, 2, 0), "conv_stem", "bn1", 2))
    x = early(convolve(x, "blocks.0.0.conv_dw", "blocks.0.0.bn1", 2 if is_v3 else 1))
    x = inverted_residual(convolve(x, "blocks.0.0.conv_pw", "blocks.0.0.bn2"), "blocks.2.0", 2)
    x = swish(convolve(x + inverted_residual(x, "blocks.2.1", 1), "blocks.5.0.conv", "blocks.5.0.bn1"))
    x = swish(dense(x.mean((0, 1)), "conv_head")) if is_v3 else swish(convolve(x, "conv_head", "bn2")).mean((0, 1))
    return dense(x, "classifier")


@pytest.mark.parametrize("name", ["mobilenetv3-small", "efficientnet-b0"])
def test_a_network_of_inverted_residuals_computes_its_definition(tmp_path, name):
    is_v3 = name == "mobilenetv3-small"
    weights = tiny_mobilenet(pools_before_head=is_v3)
    save_file(weights, tmp_path / "weights")
    images = np.random.default_rng(1).uniform(-1, 1, (2, 3, 224, 224)) + np.array([-1, 1])[:, None, None, None]
    model = read_pretrained(f"pretrained:{name}", tmp_path / "weights")
    logits = Reference(model).run({"image": images.astype(np.float32)})["logits"]
    expected = [evaluate_mobilenet(weights, image, is_v3) for image in images]
    np.testing.assert_allclose(logits, expected, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("location", [name for name in BUILTINS if name.startswith("pretrained:")])
def test_weights_and_class_names_are_asked_for_at_a_fixed_commit(monkeypatch, tmp_path, location):
    revisions = []
    monkeypatch.setattr(hub, "try_to_load_from_cache", lambda *_, revision: revisions.append(revision))
    monkeypatch.setattr(hub, "hf_hub_download", lambda *_, revision: revisions.append(revision) or tmp_path)
    weights_file(location, Reporter(), may_download=True)
    assert len(revisions) == 4 and all(re.fullmatch("[0-9a-f]{40}", revision) for revision in revisions)


@pytest.mark.parametrize("may_download", [True, False])
def test_weights_that_another_program_has_cached_get_their_class_names(monkeypatch, may_download):
    fetched = []
    monkeypatch.setattr(hub, "try_to_load_from_cache", lambda _, name, **__: None if name == "config.json" else name)
    monkeypatch.setattr(hub, "hf_hub_download", lambda _, name, **__: fetched.append(name))
    weights_file("pretrained:resnet18", Reporter(), may_download=may_download)
    assert fetched == ["config.json"] * may_download


@pytest.mark.parametrize("location", [name for name in BUILTINS if name.startswith("pretrained:")])
def test_weights_are_not_downloaded_unasked(monkeypatch, location):
    monkeypatch.setattr(hub, "try_to_load_from_cache", lambda *_, **__: None)
    monkeypatch.setattr(hub, "hf_hub_download", lambda *_, **__: pytest.fail("downloaded"))
    with pytest.raises(InputError, match="not on this machine"):
        weights_file(location, Reporter(), may_download=False)


@pytest.mark.parametrize("location", ["pretrained:resnet18", "pretrained:efficientnet-b0", "pretrained:vit-base"])
def test_damaged_or_incomplete_weights_are_refused(tmp_path, location):
    save_file({"other": np.zeros(1000)}, tmp_path / "incomplete")
    (tmp_path / "damaged").write_bytes((tmp_path / "incomplete").read_bytes()[:500])
    for name in ("incomplete", "damaged"):
        with pytest.raises(InputError, match="damaged or incomplete"):
            read_pretrained(location, tmp_path / name)


@pytest.mark.parametrize(
    ("name", "resizing", "mean"),
    [
        ("resnet18", ("crop", 0.95, "bicubic"), 0.485),
        ("resnet50", ("crop", 0.875, "bicubic"), 0.485),
        ("mobilenetv3-small", ("crop", 0.875, "bicubic"), 0.485),
        ("efficientnet-b0", ("crop", 0.875, "bicubic"), 0.485),
        ("vit-base", ("stretch", 1, "bilinear"), 0.5),
    ],
)
def test_a_network_opens_with_its_publishers_preprocessing(name, resizing, mean):
    network = WorkingNetwork(source=Source(location=f"pretrained:{name}", sha256="0" * 64))
    steps = _own_data(None, network).preprocessing
    assert ((steps.resize, steps.crop_fraction, steps.interpolation), steps.mean[0]) == (resizing, mean)
