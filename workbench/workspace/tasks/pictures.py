"""Small pictures of the samples that a result names."""

from collections.abc import Sequence

from workbench.data.dataset import Thumbnail
from workbench.jobs.reporter import Reporter
from workbench.measure.detail import ShownSample
from workbench.measure.gallery import marked, whole_thumbnail
from workbench.network.signature import Signature
from workbench.project.recipe import Data
from workbench.workspace.tasks.data import samples_for_measuring


def thumbnails(
    reporter: Reporter, signature: Signature, data: Data, indices: Sequence[int], is_whole: bool
) -> dict[int, Thumbnail]:
    """As the network gets them, or with `is_whole` as they are stored. An index that the data lacks is left out."""
    samples = samples_for_measuring(data, signature)
    return {
        index: whole_thumbnail(samples, index, data.preprocessing)
        if is_whole and samples.has_pictures
        else samples.thumbnail(index)
        for index in indices
        if 0 <= index < samples.count
    }


def gallery(
    reporter: Reporter, signature: Signature, data: Data, shown: Sequence[ShownSample], is_whole: bool
) -> tuple[Thumbnail, ...]:
    """With the boxes or the mask drawn in, and the change as the remark."""
    plain = thumbnails(reporter, signature, data, [each.index for each in shown], is_whole)
    return tuple(marked(plain[each.index], each) for each in shown if each.index in plain)
