"""Attention, on PyTorch's fused kernel unless its scores are capped or asked for, and rotary embeddings."""

from math import inf

import torch
from torch import Tensor
from torch.nn import functional

from workbench.training.module.layer import Layer, Operator, UnsupportedForm

_KNOWN = {"is_causal", "kv_num_heads", "q_num_heads", "qk_matmul_output_mode", "scale", "softcap", "softmax_precision"}


def _by_head(x: Tensor, heads: int) -> Tensor:
    return x if x.ndim == 4 else x.reshape(*x.shape[:2], heads, -1).transpose(1, 2)


def _attention(
    layer: Layer,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None = None,
    past_key: Tensor | None = None,
    past_value: Tensor | None = None,
    lengths: Tensor | None = None,
) -> tuple[Tensor, ...]:
    if unknown := [name for name, setting in layer.attributes.items() if name not in _KNOWN and setting != -1]:
        raise UnsupportedForm(f"the attribute {unknown[0]}")
    if lengths is not None:
        raise UnsupportedForm("a padded cache of keys")
    is_flat, query = query.ndim == 3, _by_head(query, layer.get("q_num_heads"))
    key, value = _by_head(key, layer.get("kv_num_heads")), _by_head(value, layer.get("kv_num_heads"))
    if past_key is not None and past_value is not None:
        key, value = torch.cat([past_key, key], 2), torch.cat([past_value, value], 2)
    present = key, value
    if (repeats := query.shape[1] // key.shape[1]) > 1:
        key, value = key.repeat_interleave(repeats, 1), value.repeat_interleave(repeats, 1)
    bias = _bias(layer, query, key.shape[2], mask, 0 if past_key is None else past_key.shape[2])
    scale, cap = layer.get("scale", query.shape[3] ** -0.5), layer.get("softcap", 0.0)
    if not cap and len(layer.outputs) < 4:
        y, stages = functional.scaled_dot_product_attention(query, key, value.to(query.dtype), bias, scale=scale), []
    else:
        scores = query @ key.transpose(2, 3) * scale
        capped = cap * torch.tanh(scores / cap) if cap else scores
        masked = capped if bias is None else capped + bias
        is_empty = masked.isneginf().all(3, keepdim=True)
        shares = masked.masked_fill(is_empty, 0).softmax(3).masked_fill(is_empty, 0)
        y, stages = (
            shares @ value.to(shares.dtype),
            [(scores, capped, masked, shares)[layer.get("qk_matmul_output_mode", 0)]],
        )
    return y.transpose(1, 2).flatten(2) if is_flat else y, *present, *stages


def _bias(layer: Layer, query: Tensor, keys: int, mask: Tensor | None, past: int) -> Tensor | None:
    """What is added to the scores."""
    if mask is not None:
        mask = (torch.where(mask, 0.0, -inf) if mask.dtype == torch.bool else mask).to(query.dtype)
        mask = functional.pad(mask, [0, keys - mask.shape[-1]], value=-inf)
    if not layer.get("is_causal"):
        return mask
    future = query.new_full((query.shape[2], keys), -inf).triu(1 + past)
    return future if mask is None else mask + future


def _rotary_embedding(layer: Layer, x: Tensor, cos: Tensor, sin: Tensor, positions: Tensor | None = None) -> Tensor:
    heads = _by_head(x, layer.get("num_heads"))
    size = layer.get("rotary_embedding_dim") or heads.shape[3]
    cos, sin = [(table if positions is None else table[positions])[:, None, :, : size // 2] for table in (cos, sin)]
    is_interleaved = layer.get("interleaved")
    a, b = (heads[..., 0:size:2], heads[..., 1:size:2]) if is_interleaved else heads[..., :size].chunk(2, 3)
    turned = torch.stack([a * cos - b * sin, a * sin + b * cos], 4 if is_interleaved else 3).flatten(3)
    y = torch.cat([turned, heads[..., size:]], 3)
    return y if x.ndim == 4 else y.transpose(1, 2).flatten(2)


OPERATORS: dict[str, Operator] = {"Attention": _attention, "RotaryEmbedding": _rotary_embedding}
