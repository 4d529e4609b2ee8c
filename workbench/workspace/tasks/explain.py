"""Counting a network's work, and finding a device's roofs."""

from workbench.explain.counting import count_work
from workbench.explain.cpu_peak_rates import measure_cpu_roofs
from workbench.explain.gpu_peak_rates import derived_roofs
from workbench.explain.results import Roofs
from workbench.explain.workload import Workload
from workbench.jobs.devices import CUDA_KIND, kind_of
from workbench.jobs.reporter import Reporter
from workbench.project.recipe import WorkingNetwork
from workbench.targets.cuda_driver import attributes_of
from workbench.workspace.tasks.network import model_of

# That of the last network, by its key.
_counted: dict[str, Workload] = {}


def count(reporter: Reporter, network: WorkingNetwork) -> Workload:
    if network.key not in _counted:
        model = model_of(network, reporter)
        reporter.progress("Counting the network's work")
        _counted.clear()
        _counted[network.key] = count_work(model)
    return _counted[network.key]


def find_roofs(reporter: Reporter, device: str, threads: int) -> Roofs | None:
    if (kind := kind_of(device)).is_gpu:
        attributes = attributes_of(device) if kind is CUDA_KIND else None
        return derived_roofs(attributes) if attributes else None
    reporter.progress("Measuring what the CPU can do")
    return measure_cpu_roofs(threads)
