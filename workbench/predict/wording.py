"""Answers in words, as the window and the command line both write them."""

from collections.abc import Iterator

import numpy as np

from workbench.base.formatting import count
from workbench.network.tensors import Arrays
from workbench.predict.differences import class_shares
from workbench.predict.results import Prediction, SideBySide

_MOST_IN_A_SENTENCE = 4


def number(value: float) -> str:
    return f"{value + 0.0:.0f}" if 1e4 <= abs(value) < 1e9 else f"{value + 0.0:.4g}"


def share(value: float) -> str:
    """A share that is not quite all or nothing is never rounded to that."""
    if not np.isfinite(value):
        return "NaN"
    return "< 0.1%" if 0 < value < 0.0005 else "> 99.9%" if 0.9995 <= value < 1 else f"{value:.1%}"


def class_title(name: str) -> str:
    """A class with no name goes by its number."""
    return f"class {name}" if name.isdecimal() else name


def value_labels(outputs: Arrays) -> Iterator[str]:
    """For each value of the outputs, one output after another: such as `action[2]`."""
    for name, array in outputs.items():
        shape = [size for size in array.shape if size != 1]
        yield from (f"{name}[{', '.join(map(str, place))}]" if place else name for place in np.ndindex(*shape))


def in_a_few_words(answer: Prediction) -> str:
    """Empty for plain values."""
    if answer.kind == "classes":
        if not answer.classes:
            return "NaN"
        return f"{class_title(answer.classes[0].name)} ({share(answer.classes[0].score)})"
    if answer.kind == "boxes":
        return count(len(answer.boxes), "box", "boxes") if answer.boxes else "no box"
    if answer.mask is not None:
        shares = list(class_shares(answer.mask).items())
        return f"{class_title(answer.class_name(shares[0][0]))} on {share(shares[0][1])}" if shares else "no class"
    return ""


def headline(both: SideBySide) -> tuple[str, bool]:
    """One or two sentences, and whether the engine's answer is another than the network's."""
    was, now, name = both.network, both.engine, both.engine_name
    if was.kind == "classes":
        said = f"The network answers {in_a_few_words(was)}."
        if now is None:
            return said, False
        if was.classes and now.classes and was.classes[0].index == now.classes[0].index:
            return f"{said} {name} agrees ({share(now.classes[0].score)}).", False
        return f"{said} {name} answers {in_a_few_words(now)}.", True
    if was.kind == "boxes":
        said = f"The network finds {in_a_few_words(was)}."
        changes = [f"{verb} {len(some)}" for verb, some in (("loses", both.lost), ("adds", both.added)) if some]
        return said if now is None else f"{said} {name} {' and '.join(changes) or 'agrees'}.", bool(changes)
    if was.mask is not None:
        if now is None:
            classes = count(len(both.mask_shares), "class", "classes")
            return f"The network finds {classes} in this sample.", False
        if not both.share_differing:
            return f"{name} gives every pixel the network’s class.", False
        return f"{name} gives another class than the network to {share(both.share_differing)} of the pixels.", False
    return _of_values(both)


def _of_values(both: SideBySide) -> tuple[str, bool]:
    was, now, name = both.network.outputs, both.engine and both.engine.outputs, both.engine_name
    numeric = {key: array for key, array in was.items() if array.dtype.kind in "biuf" and array.size}
    if not now:
        if any(not np.isfinite(array).all() for array in numeric.values()):
            return "The network gives inf or NaN for this sample.", True
        if numeric.keys() == was.keys() and sum(array.size for array in was.values()) <= _MOST_IN_A_SENTENCE:
            values = (f"{key} = {', '.join(map(number, array.ravel().tolist()))}" for key, array in was.items())
            return f"The network gives {' and '.join(values)}.", False
        return f"The network gives {count(sum(array.size for array in was.values()), 'value')}.", False
    largest, where = 0.0, ""
    for key, array in numeric.items():
        if now[key].shape != array.shape:
            return f"{name} gives '{key}' another size than the network does.", True
        one, other = array.astype(float), now[key].astype(float)
        with np.errstate(all="ignore"):
            errors = np.squeeze(np.where((one == other) | (np.isnan(one) & np.isnan(other)), 0, np.abs(one - other)))
        if not np.isfinite(errors).all():
            return f"{name} and the network differ in where '{key}' is inf or NaN.", True
        if errors.max() > largest:
            place = ", ".join(map(str, np.unravel_index(errors.argmax(), errors.shape)))
            largest, where = float(errors.max()), f"{key}[{place}]" if place else key
    if not largest:
        return f"{name} gives exactly the network’s values.", False
    return f"{name} differs from the network by at most {largest:.3g}, in {where}.", False
