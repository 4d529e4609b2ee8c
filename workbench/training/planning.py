"""Reading and dividing a run's data, and settling how its pictures are prepared. None of it needs PyTorch."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import onnx_ir as ir

from workbench.base.errors import InputError
from workbench.base.formatting import count
from workbench.data.holdout import spread_order
from workbench.data.images import ImageInput
from workbench.data.network_hints import declared_preprocessing
from workbench.data.preprocessing import DECODING, Origin, Preprocessing
from workbench.data.preset_search import likely_presets, preset_question
from workbench.data.samples import Samples
from workbench.jobs.reporter import Reporter
from workbench.network.graph import name_of, scores_of, signature_of
from workbench.network.reference.evaluator import Reference
from workbench.network.tensors import Array, Arrays, channel_axis
from workbench.training.data.records import IGNORED
from workbench.training.data.scanning import scan
from workbench.training.data.split import Split
from workbench.training.plan import Plan
from workbench.training.preset_fit import probes, separation, takes_bytes
from workbench.training.requests import TrainingRequest
from workbench.training.untrained import has_general_features, is_untrained

_COMPARED_SAMPLES, _COMPARED_CLASSES = 60, 10
_OF_BYTES = ("none", "caffe")  # The presets that do not divide the pixels.
# By how much a preset has to beat the commonest one, as a share of the samples. Less is noise.
_CLEAR_GAIN = 0.1
_COMPARED_MASKS = 8
_FINDING = "Finding the preprocessing that suits the network"
_GIVE_NAMES = "Give theirs with --class-names, or on the Data page."


@dataclass
class Planner:
    model: ir.Model
    request: TrainingRequest
    class_names: Sequence[str]  # The network's own, if they are known.
    seen: Array  # The digests of the samples that earlier runs have trained it on.
    reporter: Reporter

    def plan(self, preprocessing: Preprocessing, *, is_known: bool, frozen: Sequence[str]) -> Plan:
        """With `is_known`, the project has its preprocessing already."""
        origin: Origin | None = None
        image = ImageInput.of(signature_of(self.model), preprocessing)
        if image and not is_known and (declared := declared_preprocessing(self.model)):
            kept = {name: getattr(preprocessing, name) for name in (*DECODING, "layout")}
            preprocessing, is_known, origin = declared.changed(**kept), True, "network"
        presets = likely_presets(image.picture, finds_boxes=False) if image and not is_known else []
        split = self._scanned(preprocessing.with_preset(presets[0]) if presets else preprocessing)
        if presets and split.open()[0].image is not None:
            if (preset := self._best_preset(split, presets)) != presets[0]:
                split = self._scanned(split.preprocessing.with_preset(preset))
            note = f"The network does not say how its pictures are prepared, so it is trained with the preset {preset}."
            split = replace(split, summary=split.summary.changed(notes=(*split.summary.notes, note)))
            origin = "labels"
        elif presets:
            split = replace(split, preprocessing=preprocessing)
        split = self._judged_on_unseen(split)
        summary, seen = split.summary, np.concatenate([self.seen, split.training.digests[split.training.used]])
        keeps_names = self.request.goal != "train" or (summary.keeps_classes and summary.task != "classes")
        is_renamed = summary.task == "masks" and self.class_names and tuple(self.class_names) != summary.classes
        if self.request.goal == "train" and keeps_names and is_renamed and not self._gives_the_masks(split):
            note = "The masks do not show the network's own classes, so they get none of its names."
            split = replace(split, summary=summary.changed(notes=(*summary.notes, f"{note} {_GIVE_NAMES}")))
            keeps_names = False
        names = tuple(self.class_names) if keeps_names and self.class_names else summary.classes
        assert self.request.data is not None
        return Plan(self.request, split, self.request.data.title, names, origin, tuple(frozen), seen)

    def _judged_on_unseen(self, split: Split) -> Split:
        held_out, summary = split.validation, split.summary
        is_seen = np.isin(held_out.digests[held_out.used], self.seen)
        if is_seen.all():
            raise InputError(
                "An earlier run has trained the network on all of the samples that this one would be judged on.",
                "Give others with --validation, or undo that run with `workbench runs PROJECT --undo`.",
            )
        if not is_seen.any():
            return split
        note = f"Validation leaves out {count(int(is_seen.sum()), 'sample')} that an earlier run has trained on."
        summary = summary.changed(validation_count=int((~is_seen).sum()), notes=(*summary.notes, note))
        return replace(split, summary=summary, validation=replace(held_out, used=held_out.used[~is_seen]))

    def _scanned(self, preprocessing: Preprocessing) -> Split:
        request = self.request
        assert request.data is not None
        return scan(
            request.data,
            request.validation,
            signature_of(self.model),
            preprocessing,
            self.class_names,
            self.reporter,
            held_out=request.settings.held_out,
            keep_classes=request.goal != "train",
            answers=self._best_classes,
        )

    def _best_preset(self, split: Split, presets: Sequence[str]) -> str:
        """The network is trained with the one that is chosen, and the project keeps it, so none gives wrong answers.

        But what the network knows is of most use under its own. That is the one under which its outputs tell the
        classes apart best. A teacher is not trained, so its preprocessing has to be known.
        """
        if self.request.goal != "train" or (split.summary.task != "classes" and has_general_features(self.model)):
            raise preset_question(presets, ())
        if split.summary.task != "classes" or is_untrained(self.model):
            return presets[0]
        assert split.training.classes is not None
        classes = split.training.classes[split.training.used]
        some = np.flatnonzero(np.isin(classes, np.argsort(-np.bincount(classes), kind="stable")[:_COMPARED_CLASSES]))
        some = some[spread_order(len(some))[:_COMPARED_SAMPLES]]
        self.reporter.progress(_FINDING)
        if takes_bytes(*(self._scores_of_probes(split.preprocessing.with_preset(name)) for name in ("unit", "none"))):
            presets = [name for name in presets if name in _OF_BYTES]
        shares = []
        for done, name in enumerate(presets):
            self.reporter.progress(_FINDING, done, len(presets))
            samples = replace(split, preprocessing=split.preprocessing.with_preset(name)).open()[0]
            scores = np.concatenate([self._scores(samples.inputs_of([index])) for index in some.tolist()])
            shares.append(separation(scores, classes[some]))
            if shares[0] > 1 - _CLEAR_GAIN:
                break
        return presets[int(np.argmax(shares))] if max(shares) > shares[0] + _CLEAR_GAIN else presets[0]

    def _scores_of_probes(self, preprocessing: Preprocessing) -> Array:
        image = ImageInput.of(signature_of(self.model), preprocessing)
        assert image is not None
        return np.concatenate([self._scores({image.name: image.rows([image.fitted(each)])}) for each in probes()])

    def _gives_the_masks(self, split: Split) -> bool:
        """As many classes need not be the same ones. Its answers have to come half of the way from chance to right."""
        samples, width = split.open()[0], len(split.summary.classes)
        counts = np.zeros((width, width))
        for done, index in enumerate(spread_order(samples.count)[:_COMPARED_MASKS].tolist()):
            self.reporter.progress("Trying the network on the masks", done, _COMPARED_MASKS)
            scores, masks = self._output(samples.inputs_of([index])), samples.rows([index]).targets
            assert masks is not None
            best, mask = scores.argmax(channel_axis(scores.shape) or 1)[0], masks[0]
            places = (np.arange(size) * own // size for size, own in zip(mask.shape, best.shape, strict=True))
            is_known = mask != IGNORED
            np.add.at(counts, (mask[is_known], best[np.ix_(*places)][is_known]), 1)
        shares = counts / max(counts.sum(), 1)
        chance = shares.sum(0) @ shares.sum(1)
        return bool(np.trace(shares) - chance > (1 - chance) / 2)

    @cached_property
    def _reference(self) -> Reference:
        return Reference(self.model, optimized=True)

    def _output(self, rows: Arrays) -> Array:
        signature = signature_of(self.model)
        outputs = signature.run_samples(self._reference.run, rows, signature.fixed_batch or 1)
        return outputs[name_of(scores_of(self.model.graph))]

    def _scores(self, rows: Arrays) -> Array:
        return self._output(rows).reshape(1, -1).astype(np.float64)

    def _best_classes(self, samples: Samples, indices: Sequence[int]) -> Array:
        best = []
        for done, index in enumerate(indices):
            self.reporter.progress("Trying the network on the labelled samples", done, len(indices))
            (scores,) = self._scores(samples.take([index]))
            best.append(int(scores[0] > 0.5) if len(scores) == 1 else int(scores.argmax()))
        return np.array(best)
