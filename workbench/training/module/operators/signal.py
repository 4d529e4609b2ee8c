"""The Fourier transforms with which audio networks begin. A complex number is a last axis of two."""

import torch
from torch import Tensor

from workbench.training.module.layer import Layer, Operator, widened


def _complex(x: Tensor) -> Tensor:
    x = widened(x)
    return x[..., 0] if x.shape[-1] == 1 else torch.complex(x[..., 0], x[..., 1])


def _fourier(layer: Layer, x: Tensor, length: int | None = None, axis: int | None = None) -> Tensor:
    axis = layer.either(axis, "axis", 1 if layer.opset < 20 else -2) % x.ndim
    if layer.get("inverse") and layer.get("onesided"):
        return torch.unsqueeze(torch.fft.irfft(_complex(x), length, axis), -1)
    transform = torch.fft.ifft if layer.get("inverse") else torch.fft.rfft if layer.get("onesided") else torch.fft.fft
    return torch.view_as_real(transform(_complex(x), length, axis).resolve_conj())


def _short_time_fourier(
    layer: Layer, x: Tensor, step: int, window: Tensor | None = None, length: int | None = None
) -> Tensor:
    signal = widened(x) if x.ndim == 2 else _complex(x)
    frames = signal.unfold(1, length or (x.shape[1] if window is None else len(window)), step)
    transform = torch.fft.rfft if layer.get("onesided", 1) else torch.fft.fft
    return torch.view_as_real(transform(frames if window is None else frames * window))


OPERATORS: dict[str, Operator] = {"DFT": _fourier, "STFT": _short_time_fourier}
