"""Starting a new head as the linear discriminant of its features, where samples are few.

A few hundred samples are easy to separate, so gradient descent stops at the first boundary that does it, and leans on
the features that vary most. Linear discriminant analysis takes the means of the classes, and discounts the directions
in which samples vary within a class. Its covariance is shrunk halfway to a sphere, since few samples tell it poorly.
How the views of one picture differ says nothing of its class, and is known from many more rows, so it counts for more.
"""

import math

import torch
from torch import Tensor

from workbench.training.features import Features

_MOST_ROWS, _MOST_FEATURES, _SAMPLES_AT_ONCE = 20_000, 4096, 256
# The odds of a usual sample's class against all the others, about as smoothed labels have them.
_ODDS = 9
_WEIGHT_OF_VIEWS = 3


def start_as_discriminant(head: torch.nn.Module, features: Features, classes: int, views: int = 1) -> bool:
    """False, with nothing changed, unless the head is one dense layer with a bias and the samples are few."""
    *inputs, _ = features.read(range(min(features.count, 8)))
    trained = sorted((each for each in head.parameters() if each.requires_grad), key=torch.numel)
    width = inputs[0][0].numel()
    is_dense = len(inputs) == 1 and [each.numel() for each in trained] == [classes, classes * width]
    if not is_dense or features.count > _MOST_ROWS or not 1 < width <= _MOST_FEATURES:
        return False
    (bias, weight), (rows,) = trained, inputs
    directions, offsets = (each.to(weight) for each in _discriminant(features, classes, width, views))
    if not (directions.isfinite().all() and offsets.isfinite().all()):
        return False
    # However the layer lays out its weights, the gradient of class k's score for the input v puts v in k's place.
    scores = head.eval()(directions.reshape(classes, *rows.shape[1:]))[0]
    (laid_out,) = torch.autograd.grad(scores.reshape(classes, -1).diagonal().sum(), weight)
    with torch.no_grad():
        before = [each.clone() for each in trained]
        bias.copy_(offsets.reshape(bias.shape))
        weight.copy_(laid_out)
        given, expected = head(rows)[0].flatten(1), rows.flatten(1).to(weight) @ directions.T + offsets
        if given.shape == expected.shape and (given - expected).norm() <= 0.01 * expected.norm():
            return True
        for each, old in zip(trained, before, strict=True):
            each.copy_(old)
    return False


def _discriminant(features: Features, classes: int, width: int, views: int) -> tuple[Tensor, Tensor]:
    """Each class's weights and bias."""
    counts, sums, products, of_views = (
        torch.zeros(shape, dtype=torch.float64) for shape in ((classes, 1), (classes, width), *[(width, width)] * 2)
    )
    samples = features.count // views
    for start in range(0, samples, _SAMPLES_AT_ONCE):
        indices = [view * samples + each for view in range(views) for each in range(samples)[start:][:_SAMPLES_AT_ONCE]]
        rows, labels = (each.cpu() for each in features.read(indices))
        rows = rows.flatten(1).double()
        counts += labels.bincount(minlength=classes)[:, None]
        sums.index_add_(0, labels, rows)
        products.addmm_(rows.T, rows)
        if views > 1:
            apart = rows - rows.reshape(views, -1, width).mean(0).repeat(views, 1)
            of_views.addmm_(apart.T, apart)
    means = sums / counts
    within = (products - sums.T @ means) / features.count
    within.diagonal().add_(within.diagonal().mean())
    within += (_WEIGHT_OF_VIEWS - 1) * of_views / features.count
    centre = means.mean(0)
    directions = torch.linalg.solve_ex(within, (means - centre).T).result.T
    distances = (directions * (means - centre)).sum(1)
    scale = math.log(_ODDS * classes + 1) * (classes - 1) / classes / distances.mean()
    return scale * directions, -scale * (distances / 2 + directions @ centre)
