"""A plan on disk, with a note of what it was built by and for, since it loads nowhere else."""

from __future__ import annotations

import hashlib
import json
import platform
from dataclasses import asdict, dataclass
from pathlib import Path

from .gpu import Gpu
from .library import Library, release
from .settings import RTX, Settings

PLAN_FILE, ORIGIN_FILE = "engine.plan", "plan.json"


class Unfit(RuntimeError):
    """The plan cannot be used here, but one that is built here could."""

    def __init__(self, problem: str) -> None:
        super().__init__(f"{problem}\nBuild one for this machine from the bundled network: python run.py --rebuild")
        self.problem = problem


@dataclass(frozen=True)
class Origin:
    version: str
    system: str
    gpu: str  # Empty for a plan that was built with none.
    capability: list[int]
    sha256: str
    cuda: int = 0  # The major version that the library was for, where that is known.


def write_plan(folder: Path, plan: bytes, library: Library, gpu: Gpu | None) -> None:
    name, capability = (gpu.name, list(gpu.capability)) if gpu else ("", [])
    origin = Origin(library.version, _system(), name, capability, hashlib.sha256(plan).hexdigest(), library.cuda)
    folder.mkdir(exist_ok=True)
    (folder / PLAN_FILE).write_bytes(plan)
    (folder / ORIGIN_FILE).write_text(json.dumps(asdict(origin), indent=2) + "\n", encoding="utf-8")


def read_plan(folder: Path, settings: Settings, library: Library) -> tuple[bytes, Origin]:
    """TensorRT answers a plan that is not for it with a null engine at best, so that is found out first."""
    try:
        plan, origin = (folder / PLAN_FILE).read_bytes(), Origin(**json.loads((folder / ORIGIN_FILE).read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise Unfit(f"The plan, or its {ORIGIN_FILE}, is missing or damaged.") from error
    if hashlib.sha256(plan).hexdigest() != origin.sha256:
        raise Unfit("The plan is cut short or damaged.")
    theirs, ours = release(origin.version), release(library.version)
    if theirs != ours and not (settings.version_compatible and theirs[0] == ours[0] and theirs < ours):
        raise Unfit(f"The plan was built by {settings.title} {origin.version}, and this machine has {library.version}.")
    if settings.module != RTX and origin.system != _system():
        raise Unfit(f"The plan was built on {origin.system}, and this is {_system()}.")
    return plan, origin


def covers(built_for: list[str], capability: tuple[int, ...]) -> bool:
    """Whether a TensorRT-RTX plan serves a GPU. What is built for the newest generation serves later ones too."""
    listed = [release(text) for text in built_for]
    return capability in listed or (12, 0) <= max(listed) <= capability


def check_gpu(origin: Origin, settings: Settings, gpu: Gpu) -> None:
    here = "{} (compute capability {}.{})".format(gpu.name, *gpu.capability)
    if settings.module == RTX:
        if not covers(settings.compute_capabilities, gpu.capability):
            raise Unfit(
                f"The plan was built for compute capability {', '.join(settings.compute_capabilities)}, "
                f"and this GPU is the {here}."
            )
        return
    is_alike = list(gpu.capability) == origin.capability
    fits = {"same-capability": is_alike, "ampere-plus": gpu.capability >= (8, 0)}
    if not fits.get(settings.hardware_compatibility, is_alike and gpu.name == origin.gpu):
        built = "{} (compute capability {}.{})".format(origin.gpu, *origin.capability)
        raise Unfit(f"The plan was built for the {built}, and this GPU is the {here}.")


def _system() -> str:
    return f"{platform.system()} {platform.machine()}"
