"""The weights of the pretrained networks, in Hugging Face's cache. Importing this loads no runtime."""

from contextlib import suppress
from pathlib import Path

from huggingface_hub import hf_hub_download, try_to_load_from_cache
from huggingface_hub.utils import disable_progress_bars  # type: ignore[attr-defined]

from workbench.base.errors import InputError, WorkbenchError
from workbench.jobs.reporter import Reporter

_WEIGHTS = "model.safetensors"
# Each repository with a commit of it, so that a name gives the same weights whatever its publisher uploads later.
_REPOSITORIES = {
    "pretrained:resnet18": ("timm/resnet18.a1_in1k", "491b427b45c94c7fb0e78b5474cc919aff584bbf"),
    "pretrained:resnet50": ("microsoft/resnet-50", "34c2154c194f829b11125337b98c8f5f9965ff19"),
    "pretrained:mobilenetv3-small": (
        "timm/mobilenetv3_small_100.lamb_in1k",
        "76b303ec28c466e9df37f4745dfb7aef20ab87ae",
    ),
    "pretrained:efficientnet-b0": ("timm/efficientnet_b0.ra_in1k", "1b5383e5f79cc0f7fc067e372f8f26a5fa73f26a"),
    "pretrained:vit-base": ("google/vit-base-patch16-224", "3f49326eb077187dfe1c2a2bb15fbd74e6ab91e3"),
}
# All of them give ImageNet's classes, in one order.
_NAMES_REPOSITORY, _NAMES_REVISION = _REPOSITORIES["pretrained:resnet50"]
_NAMES = "config.json"


def class_names_file() -> Path | None:
    """It is fetched with the weights."""
    cached = try_to_load_from_cache(_NAMES_REPOSITORY, _NAMES, revision=_NAMES_REVISION)
    return Path(cached) if isinstance(cached, str) else None


def weights_file(location: str, reporter: Reporter, *, may_download: bool) -> Path:
    """The weights on this machine. The network is touched only if the user asked for them, and something is absent."""
    repository, revision = _REPOSITORIES[location]
    if isinstance(cached := try_to_load_from_cache(repository, _WEIGHTS, revision=revision), str):
        if may_download:  # Another program may have fetched the weights, and not the names.
            _fetch_class_names()
        return Path(cached)
    if not may_download:
        raise InputError(
            f"The weights of {location} are not on this machine.",
            f"Download them with Change source on the Network page, or `workbench source PROJECT {location}`.",
        )
    reporter.progress(f"Downloading {repository} from Hugging Face")
    disable_progress_bars()
    try:
        weights = Path(hf_hub_download(repository, _WEIGHTS, revision=revision))
    except Exception as error:  # The client lets those of its HTTP library through.
        raise WorkbenchError(
            f"Cannot download {repository} from Hugging Face: {str(error).splitlines()[0]}",
            "Check the connection, or start from sample:digits, which needs none.",
        ) from error
    _fetch_class_names()
    return weights


def _fetch_class_names() -> None:
    if class_names_file() is None:
        disable_progress_bars()
        with suppress(Exception):  # Without them, each class goes by its number.
            hf_hub_download(_NAMES_REPOSITORY, _NAMES, revision=_NAMES_REVISION)
