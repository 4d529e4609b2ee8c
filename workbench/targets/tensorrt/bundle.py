"""What a TensorRT bundle holds beside the network: the plan, if one is built, and the code that builds and runs one."""

import json
from pathlib import Path

from workbench.targets.runtime_model import copy_to_bundle
from workbench.targets.spec import BundleNeeds, MachineNeeds
from workbench_resources import RESOURCES
from workbench_resources.tensorrt.gpu import BINDINGS_FOR_ANY_DRIVER
from workbench_resources.tensorrt.plan import ORIGIN_FILE, PLAN_FILE, Origin
from workbench_resources.tensorrt.settings import RTX, SETTINGS_FILE, Settings

_README = """\
## The plan

{state} A plan loads only with the {title} and the GPU that it was built for, and says so anywhere else. This builds
one for the machine at hand from `{network}`, into the folder `local`, and tests it. Ctrl-C cancels.

```sh
python run.py --rebuild --self-test
```

`engine.json` has the settings of that build. With several GPUs, add `--device cuda:1` to build or run on another than
the first, or use `Network(device="cuda:1")`. {extra}
"""
_JETSON = (
    "On a Jetson, use the TensorRT of JetPack: skip `requirements.txt`, and in a Python that can import `tensorrt` "
    f'run `pip install numpy "{BINDINGS_FOR_ANY_DRIVER}"`. Later bindings do not suit the driver of JetPack 6.'
)


def fill_bundle(folder: Path, bundle: Path) -> BundleNeeds:
    settings = Settings.read(folder)
    code = [path for path in (RESOURCES / "tensorrt").glob("*.py") if path.name != "__init__.py"]
    copy_to_bundle(code, folder, (SETTINGS_FILE, PLAN_FILE, ORIGIN_FILE), bundle)
    origin = Origin(**json.loads((folder / ORIGIN_FILE).read_bytes())) if (folder / PLAN_FILE).exists() else None
    package, bindings = settings.module.replace("_", "-"), BINDINGS_FOR_ANY_DRIVER
    driver = f"the CUDA of its {settings.title}"
    if origin and origin.cuda:
        package, bindings = f"{package}-cu{origin.cuda}", f"cuda-bindings=={origin.cuda}.*"
        driver = f"CUDA {origin.cuda} or later"
    if origin is None:
        state = "There is no plan yet: the first run builds one, which can take minutes."
        requirement, gpu = f"{package}>=10.3", "An NVIDIA GPU that TensorRT 10.3 or later runs on"
    else:
        state = f"`{PLAN_FILE}` was built by {settings.title} {origin.version}."
        requirement, gpu = f"{package}=={origin.version}", _gpu_needed(settings, origin)
        if settings.version_compatible:
            requirement = f"{package}>={origin.version},=={origin.version.partition('.')[0]}.*"
    # A plan that is built on the board takes the lean runtime from there.
    lean = ["tensorrt-lean>=10.3"] if settings.version_compatible and origin is None else []
    extra = "" if settings.module == RTX else _JETSON
    return BundleNeeds(
        python_packages=(requirement, *lean, bindings),
        system=(gpu, f"An NVIDIA driver for {driver}", "Python 3.10 or later"),
        machine=MachineNeeds(gpu=True, cuda=origin.cuda if origin else 0),
        readme=_README.format(state=state, title=settings.title, network=settings.network, extra=extra),
        rebuildable=(PLAN_FILE, ORIGIN_FILE),
        shape_ranges={name: (tuple(a), tuple(b)) for name, (a, _, b) in settings.shapes.items() if a != b},
    )


def _gpu_needed(settings: Settings, origin: Origin) -> str:
    if settings.module == RTX:
        return f"An NVIDIA GPU of compute capability {', '.join(settings.compute_capabilities)}"
    needs = {
        "none": f"The GPU {origin.gpu}",
        "same-capability": "An NVIDIA GPU of compute capability {}.{}".format(*origin.capability),
        "ampere-plus": "An NVIDIA GPU of compute capability 8.0 or later",
    }
    return f"{needs[settings.hardware_compatibility]}, under {origin.system}"
