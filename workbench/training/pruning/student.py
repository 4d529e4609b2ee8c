"""The student of `prune`: the pruned network, with the unpruned one as its teacher, so the data needs no labels."""

import onnx_ir as ir

from workbench.training.adapting import fixed_layers
from workbench.training.module.checks import check_network
from workbench.training.module.network import TrainableNetwork
from workbench.training.pruning.options import PruningOptions
from workbench.training.pruning.prune import Pruner
from workbench.training.student import Preparation, Student


def prepare(model: ir.Model, preparation: Preparation) -> Student:
    settings, samples = preparation.settings, preparation.read_samples(4)
    teacher = TrainableNetwork(model, logits=True)
    check_network(teacher, samples)
    pruner = Pruner(model, preparation.read_samples, preparation.frozen, preparation.reporter)
    keep = PruningOptions(**preparation.options).keep
    pruned = pruner.without(preparation.decide(lambda: pruner.choose(keep)))
    network = TrainableNetwork(pruned, logits=True)
    layers = "all" if settings.layers == "auto" else settings.layers
    network.choose_layers(layers, [*preparation.frozen, *fixed_layers(model)])
    notes = [str(each) for each in check_network(network, samples)]
    network.freeze_statistics()
    return Student(
        module=network,
        to_onnx=network.to_onnx,
        trained_layers=network.trained_layers,
        teacher=teacher.requires_grad_(False),
        notes=notes,
        facts=lambda: {"multiply_adds_before": pruner.multiply_adds_before, "multiply_adds": pruner.multiply_adds},
    )
