"""What TensorRT, in either flavour, can do on this machine."""

from workbench.precision.formats import Precision
from workbench.targets.cuda_driver import NO_GPU, Driver, ask_driver, why_not_in, with_limits
from workbench.targets.host import install_command, is_jetson
from workbench.targets.spec import Availability, Device, Target
from workbench.targets.tensorrt.spec import RTX_CAPABILITIES
from workbench_resources.tensorrt.gpu import load_driver
from workbench_resources.tensorrt.library import NEWEST_CUDA, Library, cuda_of_wheel, load_library, release
from workbench_resources.tensorrt.settings import RTX

_ON_BOARD = "To leave the building to the exported bundle, turn on the option Build on the board (`on_board`)."
_JETPACK = "JetPack's TensorRT serves only the system's Python, in an environment made with --system-site-packages."


def availability(target: Target, module: str) -> Availability:
    driver, is_rtx = ask_driver(), module == RTX
    cuda = min(max(driver.version[0] or NEWEST_CUDA, 12), NEWEST_CUDA)
    bindings = f"cuda-bindings=={cuda}.*"
    try:
        library = load_library(module)
    except RuntimeError as error:
        if is_jetson():
            return Availability(can_build=False, missing=str(error), fix="" if is_rtx else f"{_ON_BOARD} {_JETPACK}")
        return Availability(
            can_build=False,
            missing=str(error) if driver.devices or is_rtx else f"{error} {NO_GPU}",
            fix="Install NVIDIA's wheels." if is_rtx else f"{_ON_BOARD} To build here, install NVIDIA's wheels.",
            command=install_command(f"{target.name}-cu{cuda}", bindings),
        )
    versions = {target.title: library.version}
    reasons = [(device, why_not_run(device, driver, library, module)) for device in driver.devices]
    usable = tuple(with_limits(device, target.precisions) for device, reason in reasons if not reason)
    found = Availability(can_build=is_rtx, versions=versions, unusable={str(d): why for d, why in reasons if why})
    if not usable:
        fix = "Plans are built here. Export one, and run it on a machine with a GPU." if is_rtx else _ON_BOARD
        return found.changed(missing=reasons[0][1] if reasons else NO_GPU, fix=fix)
    try:
        load_driver()
    except RuntimeError:
        missing = "CUDA's Python bindings are not installed."
        return found.changed(missing=missing, fix="Install them.", command=install_command(bindings))
    return found.changed(can_build=True, devices=usable)


def why_not_run(device: Device, driver: Driver, library: Library, module: str) -> str:
    has = f"The {device.name} has compute capability {device.compute_capability}"
    if module == RTX:
        if device.compute_capability not in RTX_CAPABILITIES and device.capability < (12, 0):
            return f"{has}, which TensorRT-RTX does not run on. Use the tensorrt target."
    elif device.capability < (oldest := (7, 0) if release(library.version) < (10, 5) else (7, 5)):
        return "{}, and TensorRT {} needs {}.{} or later.".format(has, library.version, *oldest)
    return driver.why_too_old(cuda_of_wheel(module))


def default_capabilities(device: Device | None, precision: Precision = "fp32") -> list[str]:
    """A plan that is also for Turing is slower on the others, so that generation has to be asked for."""
    is_turing = device is not None and device.compute_capability == RTX_CAPABILITIES[0]
    later = [text for text in RTX_CAPABILITIES[1:] if not why_not_in(precision, release(text))]
    return [RTX_CAPABILITIES[0]] if is_turing else later
