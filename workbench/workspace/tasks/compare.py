"""Comparing two networks, each by an engine that has been built from it."""

from collections.abc import Iterator
from contextlib import ExitStack

from workbench.data.images import ImageInput
from workbench.jobs.reporter import Reporter
from workbench.measure.accuracy import run_in_order
from workbench.measure.results import Latency
from workbench.measure.two_networks.answers import Compared, Side, compare_answers
from workbench.measure.two_networks.class_matching import Classes
from workbench.network.tensors import Arrays
from workbench.project.recipe import Data, WorkingNetwork
from workbench.targets.backend import Runner
from workbench.workspace.requests import BuiltEngine
from workbench.workspace.tasks.classes import known_class_names
from workbench.workspace.tasks.data import evaluation_of
from workbench.workspace.tasks.data_inference import DataInference
from workbench.workspace.tasks.engines import open_engine
from workbench.workspace.tasks.network import model_of
from workbench.workspace.tasks.timing import first_batch, time_in_turns

# A network's title, the network, the data as it takes it, and its engine.
Contender = tuple[str, WorkingNetwork, Data, BuiltEngine]


def fit_data(
    reporter: Reporter, network: WorkingNetwork, data: Data, knows_preprocessing: bool, knows_levels: bool
) -> Data:
    """Work out how a network takes validation data that was not chosen for it, and which class each label is."""
    inference = DataInference(network, model_of(network, reporter), reporter)
    data = inference.with_preprocessing(data, ["validation"], is_known=knows_preprocessing, knows_levels=knows_levels)
    return inference.with_box_format(inference.with_labels(data, ["validation"], may_ask=False))


def answers(
    reporter: Reporter, other: Contender, project: Contender, is_same_order: bool
) -> tuple[Compared, list[int]]:
    """Also gives the number of classes of each, or 0."""
    with ExitStack() as stack:
        sides = [
            _side(each, stack.enter_context(open_engine(each[3], reporter)), reporter) for each in (other, project)
        ]
        found = compare_answers(sides[0], sides[1], reporter, is_same_order=is_same_order)
    return found, [side.classes.count for side in sides]


def time(reporter: Reporter, other: Contender, project: Contender, threads: int | None) -> list[Latency]:
    engines = [(engine, first_batch(engine, data)) for _, _, data, engine in (other, project)]
    with ExitStack() as stack:
        return time_in_turns(reporter, stack, engines, threads, with_calls=False)[1]


def _side(contender: Contender, runner: Runner, reporter: Reporter) -> Side:
    title, network, data, engine = contender
    model, signature, batch = model_of(network, reporter), engine.signature, engine.spec.batch
    evaluation = evaluation_of(data, signature, engine.spec.changed(budget=None))

    def outputs() -> Iterator[Arrays]:
        for start, chunk in evaluation.samples.chunks(batch):
            yield from run_in_order(signature, runner, evaluation.samples, start, chunk, batch)

    example = next(outputs())
    judge = evaluation.judge(model, example)
    names = known_class_names(network, model, data, evaluation.samples, judge.answers, judge.class_count)
    image = ImageInput.of(signature, data.preprocessing)
    return Side(title, evaluation.samples, judge, Classes(judge.class_count, names), image, example, outputs)
