"""Opening training data of any kind for a network."""

from pathlib import Path

from workbench.base.errors import InputError
from workbench.data.dataset import (
    ARRAY_SUFFIXES,
    IMAGE_SUFFIXES,
    TABLE_SUFFIXES,
    label_file,
    sample_files,
)
from workbench.data.images import ImageSamples
from workbench.data.loading import open_samples
from workbench.data.preprocessing import Preprocessing
from workbench.network.builtin import path_of
from workbench.network.signature import Signature
from workbench.training.data.array_examples import array_examples
from workbench.training.data.examples import Examples, gives_a_map, output_sizes, scores_shape
from workbench.training.data.mask_files import are_images_and_masks, paired_masks, without_masks
from workbench.training.data.records import TrainingData
from workbench.training.data.table_examples import table_examples, values_of_files


def read_examples(data: TrainingData, signature: Signature, preprocessing: Preprocessing) -> Examples:
    """No sample is read yet."""
    path = path_of(data.location)
    if path.is_dir():
        examples = _from_folder(path, data, signature, preprocessing)
    elif path.exists() and path.suffix.lower() in TABLE_SUFFIXES:
        examples = table_examples(path, data, signature, preprocessing)
    elif path.exists() and path.suffix.lower() in ARRAY_SUFFIXES:
        examples = array_examples(path, [path], data, signature, preprocessing)
    else:
        examples = Examples.labelled(path, open_samples(data.location, signature, preprocessing))
    if data.task == "unlabelled":
        return Examples(path, examples.samples, columns=examples.columns)
    if examples.masks is None and (data.task == "masks" or data.masks is not None):
        raise InputError(f"Masks go with a folder of images, which {path} is not.", "Save each sample as an image.")
    return examples


def _from_folder(folder: Path, data: TrainingData, signature: Signature, preprocessing: Preprocessing) -> Examples:
    files = sample_files(folder)
    if files and files[0].suffix.lower() in IMAGE_SUFFIXES:
        if data.task == "unlabelled":
            files = without_masks(files) if gives_a_map(signature) else files
            return Examples(folder, ImageSamples(folder, files, signature, preprocessing, labelled=False))
        has_masks = data.task == "auto" and (gives_a_map(signature) or are_images_and_masks(files))
        if has_masks or data.task == "masks" or data.masks is not None:
            if scores_shape(signature) and not gives_a_map(signature):
                raise InputError(
                    f"{folder} holds images with masks, but the network gives no class for each pixel.",
                    "Open a network for segmentation. If the folders are classes, say so (--task classes).",
                )
            files, masks = paired_masks(folder, files, data.masks)
            return Examples(folder, ImageSamples(folder, files, signature, preprocessing, labelled=False), masks=masks)
        if data.task == "values" or data.targets or (data.task == "auto" and output_sizes(signature) == [1]):
            found = values_of_files(folder, files, label_file(folder), data)
            if found is not None:
                samples = ImageSamples(folder, files, signature, preprocessing, labelled=False)
                return Examples(folder, samples, values=found[0], value_names=found[1])
    elif {tensor.name for tensor in signature.inputs} <= {file.stem for file in files if file.parent == folder}:
        return array_examples(folder, files, data, signature, preprocessing)
    return Examples.labelled(folder, open_samples(str(folder), signature, preprocessing))
