"""The files behind each kind of record that has a location, for sending a request to another machine."""

from pathlib import Path

from workbench.base.records import Record
from workbench.data.dataset import Dataset
from workbench.jobs.cluster.payload import InputFiles, files_under
from workbench.jobs.reporter import Reporter
from workbench.network.source import Source


def input_files_of(record: Record) -> InputFiles | None:
    location: str = vars(record)["location"]
    if location.startswith(("sample:", "made-up:")):
        return None
    if location.startswith("pretrained:"):
        return _pretrained(location)
    path = Path(location)
    if isinstance(record, Dataset):
        return InputFiles(path.parent, record.files(), path)
    beside = [path.parent / name for name in record.side_files] if isinstance(record, Source) else []
    return InputFiles(path.parent, [*files_under(path), *beside], path)


def _pretrained(location: str) -> InputFiles:
    """As a Hugging Face cache that holds these weights alone, so that a worker needs no internet."""
    from workbench.network.importers.pretrained.hub import weights_file  # Slow to import, and seldom needed.

    weights = weights_file(location, Reporter(), may_download=False)
    return InputFiles(weights.parents[3], [weights], None, "HF_HUB_CACHE")
