"""The student of `prune`: the pruned network, with the unpruned one as its teacher, so the data needs no labels."""

import onnx_ir as ir

from workbench.training import schedule
from workbench.training.adapting import fixed_layers
from workbench.training.module.checks import check_network
from workbench.training.module.network import TrainableNetwork
from workbench.training.pruning.feature_matching import FeatureMatching, with_output
from workbench.training.pruning.options import PruningOptions
from workbench.training.pruning.prune import Pruner
from workbench.training.student import Preparation, Student
from workbench.training.untrained import typical_weight

# A network whose steps cost little gets more of them, up to this many multiply-adds of the teacher.
_WORK, _MOST_STEPS, _MOST_EPOCHS = 1e11, 1500, 100


def prepare(model: ir.Model, preparation: Preparation) -> Student:
    settings, samples = preparation.settings, preparation.read_samples(4)
    teacher = TrainableNetwork(model, logits=True)
    check_network(teacher, samples)
    pruner = Pruner(model, preparation.read_samples, preparation.frozen, preparation.reporter)
    keep = PruningOptions(**preparation.options).keep
    removed = preparation.decide(lambda: pruner.choose(keep))
    pruned = pruner.without(removed)
    features = pruner.feature_map(removed) if teacher.signature.is_batched else None
    if features is not None:
        teacher = TrainableNetwork(with_output(pruner.original, features.name), logits=True)
        pruned = with_output(pruned, features.name)
    network = TrainableNetwork(pruned, logits=True)
    layers = "all" if settings.layers == "auto" else settings.layers
    network.choose_layers(layers, [*preparation.frozen, *fixed_layers(model)])
    notes = [str(each) for each in check_network(network, samples)]
    # The layers have been refitted to these statistics. Kept as they are, they need the rate of folded ones.
    network.freeze_statistics()
    rate = schedule.rate_for_layers("transfer", typical_weight(pruned), has_folded_batch_norm=True)
    count = preparation.summary.training_count
    batch = settings.batch_size or schedule.usual_batch_size("transfer", count)
    steps, steps_of_an_epoch = min(_WORK / (batch * pruner.multiply_adds_before), _MOST_STEPS), max(count // batch, 1)
    epochs = max(
        schedule.usual_epochs("transfer", steps_of_an_epoch), min(int(steps / steps_of_an_epoch), _MOST_EPOCHS)
    )

    def to_onnx() -> ir.Model:
        trained = network.to_onnx()
        if features is not None:
            trained.graph.outputs.pop()
        return trained

    return Student(
        module=network,
        to_onnx=to_onnx,
        trained_layers=network.trained_layers,
        teacher=teacher.requires_grad_(False),
        wrap_objective=lambda usual: usual if features is None else FeatureMatching(features, usual),
        learning_rate=rate,
        epochs=epochs,
        notes=notes,
        facts=lambda: {"multiply_adds_before": pruner.multiply_adds_before, "multiply_adds": pruner.multiply_adds},
    )
