"""Showing datasets, and what a network's inputs take."""

import math

import onnx_ir as ir

from workbench.base.errors import InputError
from workbench.data.browsing import Browser
from workbench.data.csv_file import read_csv
from workbench.data.dataset import ClassCount, ColumnChoices, Purpose, SampleList, TableColumn, existing_path
from workbench.data.input_limits import limits_of
from workbench.data.loading import stored_samples
from workbench.data.made_up import ValueLimits, value_labels
from workbench.data.table_columns import Table
from workbench.data.table_rows import find_rows
from workbench.jobs.reporter import Reporter
from workbench.network.graph import signature_of
from workbench.project.recipe import Data, WorkingNetwork
from workbench.workspace.tasks.data_inference import own_class_names
from workbench.workspace.tasks.network import model_of

_FIRST_CELLS = 4


def input_limits(reporter: Reporter, network: WorkingNetwork) -> tuple[ValueLimits, ...]:
    return limits_of(model_of(network, reporter))


def count_classes(reporter: Reporter, network: WorkingNetwork, data: Data, purpose: Purpose) -> tuple[ClassCount, ...]:
    return _browser(reporter, network, data, purpose).classes


def list_samples(
    reporter: Reporter,
    network: WorkingNetwork,
    data: Data,
    purpose: Purpose,
    start: int,
    count: int,
    of_class: str | int | None,
) -> SampleList:
    return _browser(reporter, network, data, purpose).listed(start, count, of_class)


def table_columns(reporter: Reporter, network: WorkingNetwork, location: str) -> ColumnChoices:
    model, path = model_of(network, reporter), existing_path(location)
    table = Table(path, *find_rows(read_csv(path), [tensor.name for tensor in signature_of(model).inputs], path))
    columns = [
        TableColumn(
            name=table.names_of([index])[0],
            heading=table.headings[index],
            number=index + 1,
            first_cells=[line.cells[index] for line in table.lines[:_FIRST_CELLS]],
        )
        for index in table.numeric
    ]
    return ColumnChoices(columns=columns, values=_labels_of_values(model))


def _browser(reporter: Reporter, network: WorkingNetwork, data: Data, purpose: Purpose) -> Browser:
    model, dataset = model_of(network, reporter), data.datasets[purpose]
    stored = stored_samples(dataset, signature_of(model), data.preprocessing)
    names = data.class_names or (next(own_class_names(network, model), ()) if dataset.labelled else ())
    return Browser(dataset, stored, names, () if stored.has_pictures else _labels_of_values(model))


def _labels_of_values(model: ir.Model) -> list[str]:
    signature = signature_of(model)
    try:
        if limits := limits_of(model):
            return [each.label for each in limits]
    except InputError:  # A size is open, so the values can only be counted for each sample.
        pass
    sizes = {each.name: math.prod(size or 1 for size in signature.sample_sizes(each)) for each in signature.inputs}
    return [label for name, size in sizes.items() for label in value_labels(name, size)]
