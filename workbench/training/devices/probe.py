"""The task that lists a machine's GPUs for training. It does not import PyTorch, which takes seconds."""

from importlib.util import find_spec
from pathlib import Path

from workbench.jobs.reporter import Reporter
from workbench.targets.cuda_driver import ask_driver


def usable_gpus(reporter: Reporter) -> tuple[str, ...]:
    """Those that the driver lists, if PyTorch is installed with CUDA."""
    torch = find_spec("torch")
    has_cuda = torch is not None and any(Path(torch.origin or "").parent.glob("lib/*torch_cuda.*"))
    return tuple(device.id for device in ask_driver().devices) if has_cuda else ()
