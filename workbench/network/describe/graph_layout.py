"""Laying out a graph for drawing, in rows from top to bottom, by Sugiyama's method.

`fast_sugiyama` does the work. Arrows that would cross very many rows are kept from it, and are drawn as two stubs.
"""

import threading
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor

import onnx_ir as ir
from fast_sugiyama import Layouts, from_edges

from workbench.network.graph import name_of, outer_operands, shape_of
from workbench.network.summary import Arrow, Box, Drawing, Layout, Point, Role
from workbench.network.tensors import brief_shape_text

# The layout gives an arrow one point for each row that it crosses, and slows down with their number.
_LONGEST_ARROW = 40
_SPACING = 100
_STACK_BYTES = 64 * 2**20

Edge = tuple[int, int]


def lay_out(graph: ir.Graph) -> Drawing:
    things: list[tuple[Role, str]] = [("input", name_of(value)) for value in graph.inputs]
    origins = {value: index for index, value in enumerate(graph.inputs)}
    edges: dict[Edge, ir.Value] = {}
    for node in graph:
        edges |= {(origins[value], len(things)): value for value in outer_operands(node) if value in origins}
        origins |= dict.fromkeys(node.outputs, len(things))
        things.append(("layer", name_of(node)))
    for value in graph.outputs:
        if value in origins:
            edges[origins[value], len(things)] = value
        things.append(("output", name_of(value)))

    layout = layout_of({edge: _label(value) for edge, value in edges.items()}, len(things))
    boxes = (Box(role=role, name=name, position=at) for (role, name), at in zip(things, layout.positions, strict=True))
    return Drawing(boxes=tuple(boxes), arrows=layout.arrows)


def layout_of(labels: Mapping[Edge, str], count: int) -> Layout:
    """Of `count` things with these edges, each of which comes after all those that lead to its source."""
    stubs = _too_long(list(labels), count)
    positions, routes = _place([edge for edge in labels if edge not in stubs], count)
    return Layout(
        positions=tuple(positions[index] for index in range(count)),
        arrows=tuple(
            Arrow(source=edge[0], target=edge[1], label=label, via=routes.get(edge, ()), is_stub=edge in stubs)
            for edge, label in labels.items()
        ),
    )


def _label(value: ir.Value) -> str:
    shape = shape_of(value)
    return "" if shape is None else brief_shape_text(shape).replace(" ", "")


def _too_long(edges: list[Edge], count: int) -> set[Edge]:
    """A box with one arrow can sit by it."""
    depth, degree = [0] * count, [0] * count
    for source, target in edges:
        depth[target] = max(depth[target], depth[source] + 1)
        degree[source] += 1
        degree[target] += 1
    return {edge for edge in edges if depth[edge[1]] - depth[edge[0]] > _LONGEST_ARROW and degree[edge[0]] > 1}


def _place(edges: list[Edge], count: int) -> tuple[dict[int, Point], dict[Edge, tuple[Point, ...]]]:
    positions: dict[int, Point] = {}
    routes: dict[Edge, tuple[Point, ...]] = {}
    left = 0.0
    # Boxes go in as negative numbers, because the library numbers the bends that it adds from zero up.
    for placed, _, _, pieces in _on_a_deep_stack([(~source, ~target) for source, target in edges]):
        least, top = min(x for _, (x, _) in placed), max(y for _, (_, y) in placed)
        points = {int(key): (left + (x - least) / _SPACING, (top - y) / _SPACING) for key, (x, y) in placed}
        positions |= {~key: point for key, point in points.items() if key < 0}
        links = [(int(start), int(end)) for start, end in pieces or ()]
        following = dict(links)
        for start, end in (link for link in links if link[0] < 0):
            bends = []
            while end >= 0:
                bends.append(points[end])
                end = following[end]
            routes[~start, ~end] = tuple(bends)
        left = max(x for x, _ in points.values()) + 1.25
    for row, index in enumerate([index for index in range(count) if index not in positions]):
        positions[index] = (left, row)
    return positions, routes


def _on_a_deep_stack(edges: list[Edge]) -> Layouts:
    """The library recurses once for each row."""
    if not edges:
        return Layouts()
    usual = threading.stack_size(_STACK_BYTES)
    try:
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(from_edges, edges, vertex_spacing=_SPACING, dummy_vertices=True).result()
    finally:
        threading.stack_size(usual)
