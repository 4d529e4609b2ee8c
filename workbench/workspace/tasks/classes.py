"""Naming the classes in a result."""

import onnx_ir as ir

from workbench.data.samples import Samples
from workbench.measure.judging import Answers
from workbench.measure.results import Accuracy
from workbench.project.recipe import Data, WorkingNetwork
from workbench.workspace.tasks.data_inference import own_class_names


def known_class_names(
    network: WorkingNetwork, model: ir.Model, data: Data, samples: Samples, answers: Answers, class_count: int
) -> dict[int, str]:
    """The user's, or else the network's own, or else the words that a classifier's samples are labelled with."""
    for names in (data.class_names,) if data.class_names else own_class_names(network, model):
        if class_count in (0, len(names)):
            return dict(enumerate(names))
    are_named = answers == "classes" and samples.labels is not None and samples.labels_are_names
    return dict(samples.label_words) if are_named else {}


def with_class_names(
    accuracy: Accuracy, network: WorkingNetwork, model: ir.Model, data: Data, samples: Samples
) -> Accuracy:
    if (detail := accuracy.detail) is None or detail.confusion is None:
        return accuracy
    names = known_class_names(network, model, data, samples, accuracy.answers, detail.class_count)
    return accuracy.changed(detail=detail.named(names))
