"""One process's part in a run: making the student, filling in the settings, training, and writing the network."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from pkgutil import resolve_name

import onnx_ir as ir
import torch

from workbench.base.errors import InputError
from workbench.base.files import write_atomically
from workbench.data.holdout import spread_order
from workbench.jobs.reporter import Reporter
from workbench.network.graph import scores_of
from workbench.network.serialization import serialize
from workbench.network.tensors import Arrays
from workbench.training import schedule
from workbench.training.adapting import with_classes
from workbench.training.checkpoints import read_checkpoint
from workbench.training.data.batch_order import BatchOrder
from workbench.training.data.loader import Batch, Loader
from workbench.training.data.training_set import TrainingSet
from workbench.training.devices.accelerator import Accelerator
from workbench.training.devices.memory import fit_batch_size
from workbench.training.devices.results import MemoryPlan
from workbench.training.discriminant import start_as_discriminant
from workbench.training.features import FeatureLoader, Features, are_worth_keeping
from workbench.training.fine_tuning import FineTuning
from workbench.training.loop import Batches, Loop, Position
from workbench.training.module.failures import explained
from workbench.training.module.head import final_activation
from workbench.training.objectives import (
    Answers,
    Classification,
    Distillation,
    Objective,
    Regression,
    Scores,
    Segmentation,
)
from workbench.training.plan import Plan
from workbench.training.results import TrainingRun
from workbench.training.review import Review
from workbench.training.seen_samples import write_seen
from workbench.training.settings import Goal, TrainingSettings
from workbench.training.student import Preparation, Student
from workbench.training.untrained import has_general_features, typical_weight

_STUDENTS: dict[Goal, str] = {
    "train": "workbench.training.fine_tuning:prepare",
    "int8": "workbench.training.qat.student:prepare",
    "prune": "workbench.training.pruning.student:prepare",
}
_PROBED_SAMPLES = 64
# A head that has few samples gets the features of several views of each.
_VIEWED_SAMPLES, _MOST_VIEWS = 1200, 5


@dataclass
class Session:
    model: ir.Model
    plan: Plan
    accelerator: Accelerator
    reporter: Reporter

    def __post_init__(self) -> None:
        self._summary, self._group = self.plan.split.summary, self.accelerator.group
        self._training, self._held_out = self.plan.split.open()
        self._stack, self._is_head_warm = ExitStack(), False

    def run(self, checkpoint: Path, destination: Path) -> TrainingRun | None:
        """Only the leader has a result, and writes the trained network."""
        began = time.monotonic()
        saved = read_checkpoint(checkpoint) if self.plan.request.resume else None
        settings = self.plan.request.settings
        resumed = TrainingSettings.model_validate(saved["settings"]) if saved else None
        self._decided: list[int] | None = saved.get("decided") if saved else None
        with self._stack, explained():
            self.student = student = self._student(settings.changed(layers=(resumed or settings).layers))
            self.objective = student.wrap_objective(self._objective())
            if isinstance(student, FineTuning):
                settings = settings.changed(layers=student.layers)
            settings = resumed or settings
            is_head = isinstance(student, FineTuning) and student.layers == "head"
            loop = (self._head_loop(settings) if is_head else None) or self._loop(settings, is_resumed=bool(saved))
            loop.checkpoint, preparing_s = checkpoint, time.monotonic() - began
            if isinstance(student, FineTuning):
                loop.keeps_top1 = not student.has_new_head
                loop.has_random_head = student.has_new_head and not self._is_head_warm
            loop.decided = self._decided
            position = loop.run(saved)
            if not self._group.is_leader:
                return None
            self.reporter.progress("Writing the trained network")
            write_seen(trained := with_classes(student.to_onnx(), self.plan.class_names), self.plan.seen)
            write_atomically(destination, serialize(trained))
            return self._result(loop, position.changed(seconds=position.seconds + preparing_s))

    def _student(self, settings: TrainingSettings) -> Student:
        self.reporter.progress("Checking that the network can be trained")
        request = self.plan.request
        torch.manual_seed(settings.seed)
        preparation = Preparation(
            settings=settings,
            task=self._summary.task,
            read_samples=self._read_samples,
            frozen=self.plan.frozen,
            options=request.options,
            reporter=self.reporter,
            summary=self._summary,
            has_pictures=self._training.image is not None,
            is_on_cpu=self.accelerator.device.type == "cpu",
            decide=self._decide,
        )
        student: Student = resolve_name(_STUDENTS[request.goal])(self.model, preparation)
        for module in filter(None, (student.module, student.teacher)):
            self.accelerator.place(module)
        return student

    def _decide(self, choose: Callable[[], list[int]]) -> list[int]:
        own = torch.tensor(choose() if self._decided is None else self._decided, dtype=torch.int64)
        self._decided = self._group.concatenate(own if self._group.is_leader else own[:0]).tolist()
        return self._decided

    def _read_samples(self, count: int) -> Arrays:
        return self._training.inputs_of(spread_order(self._training.count)[:count].tolist())

    def _objective(self) -> Objective:
        student, graph = self.student, self.model.graph
        if isinstance(student, FineTuning):
            scores = Scores(0, student.network.final_activation or "")
        else:
            ending = final_activation(scores_of(graph))
            scores = Scores(list(graph.outputs).index(scores_of(graph)), ending.op_type if ending else "")
        summary, device = self._summary, self.accelerator.device
        self._by_labels: Objective | None = None
        if summary.task == "classes":
            self._by_labels = Classification(scores)
        elif summary.task == "masks":
            self._by_labels = Segmentation(scores, summary.class_counts, device)
        elif summary.task == "values":
            self._by_labels = Regression(scores, summary.target_deviation, device)
        if student.teacher is None:
            if self._by_labels is None:
                raise InputError("The data has nothing to learn.", "Give labels, masks or values with it.")
            return self._by_labels
        with torch.no_grad():
            taught = student.teacher.eval()(*self._first_batch(8).inputs.values())
        sizes = sorted(taught[scores.index].shape[1:])
        is_one_row = len(graph.outputs) == 1 and math.prod(sizes) == max(sizes, default=0) > 1
        may_classify = summary.task == "unlabelled" and (
            self._training.image is not None or bool(self.plan.class_names)
        )
        classifies = summary.task in ("classes", "masks") or (
            is_one_row and (may_classify or "Softmax" in scores.activation)
        )
        variances = [float(each.double().var(correction=0)) for each in taught]
        return Distillation(scores if classifies else None, variances, self._by_labels if student.uses_labels else None)

    def _loop(self, settings: TrainingSettings, *, is_resumed: bool) -> Loop:
        student = self.student
        regime: schedule.Regime = "adjust"
        is_folded = isinstance(student, FineTuning) and student.network.has_folded_batch_norm
        if isinstance(student, FineTuning) and not self._knows_the_task(student):
            regime = "transfer" if has_general_features(self.model) else "anew"
            student.rate_factors = student.transfer_factors() if regime == "transfer" else {}
        example = list(self._first_batch(1).inputs.values())
        memory = self._memory(student.module, example, settings, regime)
        if isinstance(student, FineTuning) and student.has_new_head and regime == "transfer" and not is_resumed:
            self._warm_up_head(student, settings)
        rate = schedule.rate_for_layers(regime, typical_weight(self.model), has_folded_batch_norm=is_folded)
        training = self._loader(self._training, memory.batch_size, settings)
        settings = _filled(settings, memory, student.epochs, regime, training.steps, student.learning_rate or rate)
        held_out = self._loader(self._held_out, memory.batch_size)
        return Loop(
            student, self.objective, self.accelerator, training, held_out, settings, self.reporter, None, memory
        )

    def _knows_the_task(self, student: FineTuning) -> bool:
        """Whether the network gives most of the right answers as it is, so that a high rate could only do harm."""
        if student.has_new_head:
            return False
        objective, batch = self.objective, self._first_batch(_PROBED_SAMPLES if self._summary.task != "masks" else 8)
        with torch.no_grad():
            answers = Answers(student.module.eval()(*batch.inputs.values()), batch.targets)
        if objective.metric == "rmse":  # Its loss is the share of the variance that is left unexplained.
            return float(objective.losses(answers).mean()) < 0.1
        return objective.score(objective.sums(answers)) > (80 if objective.metric == "top1" else 0.6)

    def _warm_up_head(self, student: FineTuning, settings: TrainingSettings) -> None:
        """The gradients of a random head would undo what the other layers know, so it is trained alone first."""
        trained = [name for name, weight in student.network.weights.items() if weight.requires_grad]
        student.network.train_only(set(trained) & set(student.network.head_weights))
        with self._own_files():
            usual = TrainingSettings(seed=settings.seed, weight_decay=settings.weight_decay, augmentation="none")
            if self._summary.task != "masks" and (loop := self._head_loop(usual)):
                self.reporter.progress("Training the new head first")
                replace(loop, reporter=Reporter(), has_random_head=True).run()
                self._is_head_warm = True
        student.network.train_only(trained)

    def _head_loop(self, settings: TrainingSettings) -> Loop | None:
        """One that trains on stored features. None if the network cannot be divided so, or they would be too large."""
        assert isinstance(self.student, FineTuning)
        if (parts := self.student.network.split()) is None:
            return None
        body, head = parts
        forward = self.accelerator.forward(body.eval())

        def features_of(batch: Batch) -> Sequence[torch.Tensor]:
            with torch.no_grad():
                return tuple(forward(*batch.inputs.values()))

        is_varied = self._training.image and self._summary.task == "classes" and settings.augmentation != "none"
        views = min(max(_VIEWED_SAMPLES // self._training.count, 1), _MOST_VIEWS) if is_varied else 1
        example, total = features_of(self._first_batch(1)), views * self._training.count + self._held_out.count
        if self._group.any(not are_worth_keeping(example, total)):
            return None
        memory = self._memory(head, example, settings, "head")
        training, held_out = (self._stack.enter_context(Features(self.accelerator)) for _ in range(2))
        size = self._inference_batch()

        def tick() -> None:
            self.reporter.progress("Computing the features", training.count + held_out.count, total)

        held_out.compute(features_of, self._loader(self._held_out, size), 0, tick)
        for view in range(views):
            loader = self._loader(self._training, size, settings if view else None, shuffle=False)
            training.compute(features_of, loader, view, tick)
        group = self._group
        order = BatchOrder(self._training.count, memory.batch_size, True, settings.seed, group.rank, group.size)
        width = len(self._summary.classes or self._summary.targets)
        read = max(weight.numel() for weight in head.parameters() if weight.requires_grad) / width
        # Before all layers are trained, a rough head does as well.
        is_final = self.student.layers == "head" and self.student.has_new_head and self._summary.task == "classes"
        is_fitted = is_final and start_as_discriminant(head, training, width, views)
        rate = schedule.rate_for_head(training.mean_magnitude * read, is_fitted=is_fitted)
        return Loop(
            replace(self.student, module=head, rate_factors={}),
            self.objective,
            self.accelerator,
            FeatureLoader(training, order),
            FeatureLoader(held_out, replace(order, count=held_out.count, shuffle=False)),
            _filled(
                settings if views > 1 else settings.changed(augmentation="none"),
                memory,
                None,
                "head",
                order.steps,
                rate,
            ),
            self.reporter,
            memory=memory,
        )

    def _inference_batch(self) -> int:
        """Small enough for a CPU's caches. A GPU wants more, and has the memory where nothing is saved."""
        return self._group.size * (8 if self.accelerator.device.type == "cpu" else 32)

    def _memory(
        self, module: torch.nn.Module, example: Sequence[torch.Tensor], given: TrainingSettings, regime: schedule.Regime
    ) -> MemoryPlan:
        wanted = min(given.batch_size or schedule.usual_batch_size(regime, self._training.count), self._training.count)
        plan = fit_batch_size(self.accelerator, module, example, wanted, is_fixed=given.batch_size is not None)
        self.reporter.log(plan.sentence)
        return plan

    def _loader(
        self, samples: TrainingSet, size: int, settings: TrainingSettings | None = None, *, shuffle: bool = True
    ) -> Loader:
        """With `settings`, it augments, and may shuffle."""
        loader = Loader(
            samples,
            size,
            device=self.accelerator.device,
            shuffle=shuffle and settings is not None,
            seed=settings.seed if settings else 0,
            augmentation=settings.augmentation if settings else "none",
            rank=self._group.rank,
            world=self._group.size,
        )
        return self._stack.enter_context(loader)

    def _first_batch(self, size: int) -> Batch:
        """The same in every process."""
        some = replace(self._training, used=self._training.used[spread_order(self._training.count)[:size]])
        with Loader(some, size, device=self.accelerator.device) as loader:
            return next(loader.epoch())

    @contextmanager
    def _own_files(self) -> Iterator[None]:
        """What is opened within it is closed at its end, and not at that of the run."""
        outer, self._stack = self._stack, ExitStack()
        with self._stack:
            yield
        self._stack = outer

    def _result(self, loop: Loop, position: Position) -> TrainingRun:
        student, summary = self.student, self._summary
        batches: Batches
        if isinstance(loop.held_out, FeatureLoader):
            batches = loop.held_out.alone()
        else:
            size = max((loop.settings.batch_size or 1) // self._group.size, 1)
            batches = self._stack.enter_context(Loader(self._held_out, size, device=self.accelerator.device))
        self.reporter.progress("Looking at the held-out samples")
        review = Review(self._by_labels or self.objective, loop.answers(batches), self._held_out.name_of)
        has_new_head = isinstance(student, FineTuning) and student.has_new_head
        if self.plan.request.goal == "prune":  # The network before is the teacher, and not the student's start.
            taught = (replace(answers, outputs=answers.taught) for _, answers in loop.answers(batches))
            sums = torch.stack([self.objective.sums(answers) for answers in taught]).sum(0)
            position = position.changed(score_before=self.objective.score(sums))
        return TrainingRun(
            goal=self.plan.request.goal,
            task=summary.task,
            settings=loop.settings,
            data_title=self.plan.title,
            data_fingerprint=summary.fingerprint,
            training_samples=summary.training_count,
            held_out_samples=summary.validation_count,
            classes=self.plan.class_names,
            replaced_head=has_new_head,
            trained_layers=student.trained_layers,
            trained_weights=sum(each.numel() for each in student.module.parameters() if each.requires_grad),
            metric=self.objective.metric,
            score=position.best_score,
            top1=review.top1 if summary.task == "classes" else None,
            score_before=None if has_new_head or math.isnan(position.score_before) else position.score_before,
            class_scores=review.class_scores(len(summary.classes)),
            curves=position.curves,
            best_epoch=position.best_epoch,
            seconds=round(position.seconds, 2),
            samples_per_second=position.samples / position.stepping_s,
            memory=loop.memory,
            confusion=review.confusion,
            mistakes=review.mistakes,
            notes=student.notes,
            facts=student.facts(),
        )


def _filled(
    given: TrainingSettings, memory: MemoryPlan, epochs: int | None, regime: schedule.Regime, steps: int, rate: float
) -> TrainingSettings:
    epochs = given.epochs or epochs or schedule.usual_epochs(regime, steps)
    return given.changed(
        epochs=epochs,
        batch_size=memory.batch_size,
        learning_rate=given.learning_rate or float(f"{rate:.2g}"),
        patience=schedule.usual_patience(epochs) if given.patience is None else given.patience,
    )
