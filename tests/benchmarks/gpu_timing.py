"""Timing an engine beside a PyTorch CUDA graph, on the default stream."""

from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import torch


def as_graph(forward, x):
    for _ in range(3):
        forward(x)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        output = forward(x)
    return graph, output


def median_milliseconds(launches, rounds=10):
    """Each contender is timed by the same events, in turns, so that a change of clocks hits all alike."""
    times = [[] for _ in launches]
    for _ in range(rounds):
        for launch, found in zip(launches, times, strict=True):
            # A turn is 60 runs, or fewer where those would take over 60 ms. The first sixth warms up.
            count = int(np.clip(60 / found[-1], 6, 60)) if found else 6
            events = [torch.cuda.Event(enable_timing=True) for _ in range(count)]
            # The GPU is kept busy while the runs are queued, so that Python's speed is not what is measured.
            torch.cuda._sleep(5_000_000)
            for event in events:
                launch()
                event.record()
            torch.cuda.synchronize()
            found += [start.elapsed_time(end) for start, end in pairwise(events[count // 6 :])]
    return [float(np.median(found)) for found in times]


def on_gpu(address, shape):
    """The float32 tensor that lies there."""
    layout = {"data": (address, False), "shape": tuple(shape), "typestr": "<f4", "version": 2}
    return torch.as_tensor(SimpleNamespace(__cuda_array_interface__=layout), device="cuda")


def relative_error(actual, expected):
    return float(np.linalg.norm(actual - expected) / np.linalg.norm(expected))
