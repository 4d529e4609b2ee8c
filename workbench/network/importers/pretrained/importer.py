"""Networks whose weights come from Hugging Face."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

import onnx_ir as ir
from safetensors import SafetensorError
from safetensors.numpy import load_file

from workbench.base.errors import InputError
from workbench.network.importers.pretrained.mobilenet import EFFICIENTNET_B0, MOBILENETV3_SMALL, assemble_mobilenet
from workbench.network.importers.pretrained.resnet import assemble_resnet
from workbench.network.importers.pretrained.vit import assemble_vit
from workbench.network.tensors import Array

_ASSEMBLERS: dict[str, Callable[[str, Mapping[str, Array]], ir.Model]] = {
    "pretrained:resnet18": assemble_resnet,
    "pretrained:resnet50": assemble_resnet,
    "pretrained:mobilenetv3-small": partial(assemble_mobilenet, architecture=MOBILENETV3_SMALL),
    "pretrained:efficientnet-b0": partial(assemble_mobilenet, architecture=EFFICIENTNET_B0),
    "pretrained:vit-base": partial(assemble_vit, heads=12),
}


def read_pretrained(location: str, path: Path) -> ir.Model:
    assemble = _ASSEMBLERS[location]
    try:
        return assemble(location.removeprefix("pretrained:"), load_file(path))
    except (SafetensorError, KeyError) as error:
        raise InputError(
            f"The weights in {path} are damaged or incomplete.", f"Delete that file and open {location} again."
        ) from error
