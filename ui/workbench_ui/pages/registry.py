"""The table of pages, in the order of the rail."""

from collections.abc import Callable
from typing import NamedTuple

from workbench.viewmodel import page_status, training
from workbench.viewmodel.state import ViewState


class Listing(NamedTuple):
    # "module:class". The pages are imported after the window is up, which keeps the window's start short.
    location: str
    status: Callable[[ViewState], page_status.Status]


PAGES = {
    "Network": Listing("workbench_ui.pages.network:NetworkPage", page_status.network_status),
    "Repair": Listing("workbench_ui.pages.repair.page:RepairPage", page_status.repair_status),
    "Data": Listing("workbench_ui.pages.data.page:DataPage", page_status.data_status),
    "Train": Listing("workbench_ui.pages.train.page:TrainPage", training.train_status),
    "Precision": Listing("workbench_ui.pages.precision.page:PrecisionPage", page_status.precision_status),
    "Build": Listing("workbench_ui.pages.build.page:BuildPage", page_status.build_status),
    "Measure": Listing("workbench_ui.pages.measure.page:MeasurePage", page_status.measure_status),
    "Try": Listing("workbench_ui.pages.try_it.page:TryPage", lambda _: ("to do", "any sample")),
}
