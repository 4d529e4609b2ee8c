"""The training loop: AdamW on a schedule, judged on held-out samples after each epoch, with the best epoch kept.

A step depends only on the weights, the optimizer's state and the step's number: the batch, its augmentation, the rate
and dropout's random numbers all follow from that number and the seed. So a run that resumes from a checkpoint takes the
very steps that an unbroken one would.
"""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import torch
from torch import Tensor

from workbench.base.errors import Cancelled
from workbench.base.records import Record
from workbench.jobs.reporter import Reporter
from workbench.network.tensors import Array
from workbench.training.checkpoints import write_checkpoint
from workbench.training.data.loader import Batch
from workbench.training.devices.accelerator import Accelerator
from workbench.training.devices.cuda_graphs import GraphedStep
from workbench.training.devices.results import MemoryPlan
from workbench.training.objectives import Answers, Objective
from workbench.training.results import METRIC_TITLES, Checkpointed, Diverged, Epoch, TrainingProgress, score_text
from workbench.training.schedule import rate_at
from workbench.training.settings import TrainingSettings
from workbench.training.student import Student

_STAGE = "Training"
_LARGEST_GRADIENT = 5.0
_USUAL_RATE = 1e-3
_WIDEST_DEVIATION = 50.0  # Of one sample's top-1, in percent.
_LOSS_DEVIATION = 0.25  # Of the change in one sample's loss between two epochs, as a share of the mean loss.
_BETWEEN_REPORTS_S, _BETWEEN_CHECKPOINTS_S = 0.25, 60.0
# Processes have to agree on when to look up from their work, so they go by steps.
_STEPS_BETWEEN_REPORTS = 10
# An epoch ends with a checkpoint unless that would take more than this share of the time.
_SHARE_FOR_CHECKPOINTS = 0.1


class Batches(Protocol):
    @property
    def steps(self) -> int: ...

    def epoch(self, epoch: int = 0, start: int = 0) -> Iterator[Batch]: ...


class Position(Record):
    """How far a run has come. Epoch 0 is the network that it began with."""

    curves: tuple[Epoch, ...] = ()
    step: int = 0  # Within the present epoch.
    sums: tuple[float, ...] = ()  # Of its steps so far: the samples, their loss, and the objective's sums.
    score_before: float
    best_epoch: int = 0
    best_score: float
    best_merit: float
    highest_score: float = -math.inf  # Only a top-1 is judged by it.
    lowest_loss: float
    last_gain: int = 0  # The last epoch that improved the score or the loss.
    samples: int = 0
    stepping_s: float = 0
    seconds: float = 0


@dataclass
class Loop:
    student: Student
    objective: Objective
    accelerator: Accelerator
    training: Batches
    held_out: Batches
    settings: TrainingSettings  # With the epochs, the rate and the patience filled in.
    reporter: Reporter
    checkpoint: Path | None = None
    memory: MemoryPlan | None = None
    decided: list[int] | None = None  # By `Preparation.decide`, for the checkpoint to keep.
    keeps_top1: bool = False  # Whether an epoch has to match the top-1 that the network began with, to be kept.
    has_random_head: bool = False  # Then the network that it began with is never kept, however well it guesses.

    def __post_init__(self) -> None:
        self._module, self._group = self.student.module, self.accelerator.group
        self._epochs = self.settings.epochs or 1
        self._steps = self._epochs * self.training.steps
        self._forward = self.accelerator.forward(self._module, self._steps)
        self._teacher = self.student.teacher and self.accelerator.forward(self.student.teacher.eval())
        self._optimizer = self.accelerator.adamw(self._parameter_groups())
        self._update = (
            GraphedStep(self._eager_update, self.accelerator, self._optimizer, self.reporter)
            if self._suits_a_graph()
            else self._eager_update
        )
        self._best: dict[str, Tensor] = {}
        self._is_stopping = False
        self._saving_s = 0.0
        self._saved_at = self._reported_at = self._clock = time.monotonic()

    def run(self, saved: dict[str, Any] | None = None) -> Position:
        """Leaves the module with the weights of its best epoch."""
        self._at = self._resumed(saved) if saved else self._begun()
        self._first_step, self._began = self._step_number, time.monotonic()
        self._clock = self._began
        self._report()
        if self.checkpoint and self._group.size == 1:
            self.reporter.on_cancel(lambda: setattr(self, "_is_stopping", True))
        while (done := len(self._at.curves)) < self._epochs:
            if self.settings.patience and done - self._at.last_gain >= self.settings.patience:
                self.reporter.log(f"Stopped after epoch {done}, with no gain since epoch {self._at.last_gain}.")
                break
            self._train_epoch(done)
            self._end_epoch(done + 1)
        self.reporter.on_cancel(None)
        self._module.load_state_dict(self._best, strict=False)
        return self._at

    def answers(self, batches: Batches) -> Iterator[tuple[Array, Answers]]:
        """Those of the module as it would be exported, each with the indices of its samples."""
        self._module.eval()
        for batch in batches.epoch():
            with torch.no_grad():
                answers = self._answers(batch)
            yield batch.indices, answers

    def _begun(self) -> Position:
        loss, score = self._judged("Trying the network before training")
        self._best = self._weights()
        # A network that overflows at first can still be trained, and must not count as the best.
        if self.has_random_head or not math.isfinite(loss + score):
            return Position(score_before=math.nan, best_score=math.nan, best_merit=-math.inf, lowest_loss=math.inf)
        before, merit = score, self.objective.merit(score, loss)
        if self.student.improve_start:
            self.student.improve_start()
            new_loss, new_score = self._judged("Trying the network before training")
            if (new_merit := self.objective.merit(new_score, new_loss)) > merit:
                loss, score, merit, self._best = new_loss, new_score, new_merit, self._weights()
            else:
                self._module.load_state_dict(self._best, strict=False)
        return Position(score_before=before, best_score=score, best_merit=merit, highest_score=score, lowest_loss=loss)

    def _resumed(self, saved: dict[str, Any]) -> Position:
        self._module.load_state_dict(saved["weights"], strict=False)
        self._optimizer.load_state_dict(saved["optimizer"])
        self.accelerator.load_state_dict(saved["accelerator"])
        self._best = saved["best"] or self._weights()
        position = Position.model_validate(saved["position"])
        self.reporter.log(f"Resuming at step {position.step + 1} of epoch {len(position.curves) + 1}.")
        return position

    def _train_epoch(self, epoch: int) -> None:
        self._module.train()
        pending: list[Tensor] = []
        self._stepping_since = time.monotonic()
        for batch in self.accelerator.prefetch(self.training.epoch(epoch, self._at.step)):
            pending.append(self._step(batch, self._step_number + len(pending)))
            if self._is_time_to_report(len(pending)):
                self._take_in(pending)
                if self._is_stopping or time.monotonic() - self._saved_at > _BETWEEN_CHECKPOINTS_S:
                    self._save()
        self._take_in(pending)

    def _step(self, batch: Batch, number: int) -> Tensor:
        self._seed(number)
        return self._update(batch, rate_at(self.settings, number, self._steps))

    def _suits_a_graph(self) -> bool:
        """A graph holds a step's memory for good, and the held-out samples need some beside it."""
        has_room = self.memory is None or 2 * self.memory.total < self.memory.available
        return self.accelerator.device.type == "cuda" and self._group.size == 1 and has_room

    def _eager_update(self, batch: Batch, rate: float | Tensor) -> Tensor:
        for group in self._optimizer.param_groups:
            group["lr"] = rate * group["factor"]
        answers = self._answers(batch)
        losses = self.objective.losses(answers)
        self.accelerator.step(losses.sum() / batch.total, self._optimizer, _LARGEST_GRADIENT)
        return self._sums(losses, answers)

    def _is_time_to_report(self, steps: int) -> bool:
        if self._group.size > 1:
            self.reporter.progress(_STAGE, self._step_number + steps, self._steps)
            return steps >= _STEPS_BETWEEN_REPORTS
        return self._is_stopping or time.monotonic() - self._reported_at > _BETWEEN_REPORTS_S

    def _take_in(self, pending: list[Tensor]) -> None:
        """Only here does the loop wait for the device. The steps are added one by one, wherever the reports fall."""
        if not pending:
            return
        sums = torch.tensor(self._at.sums or [0.0] * len(pending[0]), dtype=torch.float64)
        steps = self._group.sum(torch.stack(pending)).cpu()
        for step in steps:
            sums += step
        if not sums[1].isfinite():
            raise self._not_a_number("training")
        now = time.monotonic()
        self._at = self._at.changed(
            step=self._at.step + len(pending),
            sums=tuple(sums.tolist()),
            samples=self._at.samples + int(steps[:, 0].sum()),
            stepping_s=self._at.stepping_s + now - self._stepping_since,
        )
        self._stepping_since = now
        pending.clear()
        self._report()

    def _end_epoch(self, number: int) -> None:
        loss, score = self._judged()
        if not math.isfinite(loss):
            raise self._not_a_number("held-out")
        self._count_time()
        at, sums = self._at, torch.tensor(self._at.sums, dtype=torch.float64)
        epoch = Epoch(
            number=number,
            loss=float(sums[1] / sums[0]),
            score=self.objective.score(sums[2:]),
            held_out_loss=loss,
            held_out_score=score,
            learning_rate=rate_at(self.settings, self._step_number - 1, self._steps),
            seconds=round(at.seconds - sum(each.seconds for each in at.curves), 3),
        )
        is_top1, merit = self.objective.metric == "top1", self.objective.merit(score, loss)
        if loss < at.lowest_loss or (score > at.highest_score if is_top1 else merit > at.best_merit):
            at = at.changed(lowest_loss=min(loss, at.lowest_loss), last_gain=number)
        at = at.changed(curves=(*at.curves, epoch), step=0, sums=(), highest_score=max(at.highest_score, score))
        if self._is_best(score, loss):
            at = at.changed(best_epoch=number, best_score=score, best_merit=merit)
            self._best = self._weights()
        self._at, metric = at, self.objective.metric
        self.reporter.log(f"Epoch {number}: loss {epoch.loss:.4g}, {METRIC_TITLES[metric]} {score_text(metric, score)}")
        if self._is_stopping or self._saving_s <= _SHARE_FOR_CHECKPOINTS * (time.monotonic() - self._saved_at):
            self._save()
        if number == self._epochs or time.monotonic() - self._reported_at > _BETWEEN_REPORTS_S:
            self._report()

    def _is_best(self, score: float, loss: float) -> bool:
        """A top-1 that differs by more than chance decides, since a few wrong labels can outweigh it in the loss.

        It is compared with the highest so far, or the kept epoch's could sink by one such chance after another. Of
        two losses that only chance sets apart, the later wins: its rate is lower, so its weights are steadier.
        """
        at = self._at
        if self.objective.metric == "top1":
            if self.keeps_top1 and score < at.score_before:
                return False
            lowest = max(at.highest_score, score) - _WIDEST_DEVIATION / math.sqrt(self._held_out_count)
            if score < lowest or at.best_score < lowest:
                return score >= lowest
            if at.best_epoch and loss < at.lowest_loss * (1 + _LOSS_DEVIATION / math.sqrt(self._held_out_count)):
                return True
        return self.objective.merit(score, loss) > at.best_merit

    def _judged(self, stage: str = "") -> tuple[float, float]:
        """The loss and the score on the held-out samples."""
        parts = []
        for done, (_, answers) in enumerate(self.answers(self.held_out)):
            if stage:
                self.reporter.progress(stage, done, self.held_out.steps)
            else:
                self.reporter.progress(_STAGE, self._step_number, self._steps)
            parts.append(self._sums(self.objective.losses(answers), answers))
        own = torch.stack(parts).sum(0) if parts else torch.zeros(0, dtype=torch.float64)
        # A process may have had no sample, and then does not know how many sums there are.
        length = len(self._group.concatenate(own if self._group.is_leader else own[:0]))
        sums = self._group.sum(own if parts else own.new_zeros(length)).cpu()
        self._held_out_count = int(sums[0])
        return float(sums[1] / sums[0]), self.objective.score(sums[2:])

    def _answers(self, batch: Batch) -> Answers:
        inputs = list(batch.inputs.values())
        with torch.no_grad():
            taught = self._teacher(*inputs) if self._teacher else ()
        return Answers(self._forward(*inputs), batch.targets, taught)

    @torch.no_grad()
    def _sums(self, losses: Tensor, answers: Answers) -> Tensor:
        losses = losses.double()
        return torch.cat([torch.stack([torch.ones_like(losses).sum(), losses.sum()]), self.objective.sums(answers)])

    def _seed(self, step: int) -> None:
        seed, device = hash((self.settings.seed, step, self._group.rank)) % 2**63, self.accelerator.device
        torch.default_generator.manual_seed(seed)
        if device.type == "cuda":
            torch.cuda.default_generators[device.index].manual_seed(seed)

    def _parameter_groups(self) -> list[dict[str, Any]]:
        groups: dict[tuple[float, bool], list[Tensor]] = {}
        for name, parameter in self._module.named_parameters():
            if parameter.requires_grad:
                decays = sum(size > 1 for size in parameter.shape) > 1
                groups.setdefault((self.student.rate_factors.get(name, 1.0), decays), []).append(parameter)
        return [
            {"params": parameters, "factor": factor, "weight_decay": self.settings.weight_decay * decays}
            for (factor, decays), parameters in groups.items()
        ]

    def _weights(self) -> dict[str, Tensor]:
        """A copy of all that training can change."""
        frozen = {name for name, parameter in self._module.named_parameters() if not parameter.requires_grad}
        state = self._module.state_dict()
        return {name: value.detach().to("cpu", copy=True) for name, value in state.items() if name not in frozen}

    def _save(self) -> None:
        if self.checkpoint is None or not self._group.is_leader:
            return
        began, weights = time.monotonic(), self._weights()
        if not all(each.isfinite().all() for each in self._module.parameters() if each.requires_grad):
            raise self._not_a_number("training")
        self._count_time()
        is_best = self._at.step == 0 and self._at.best_epoch == len(self._at.curves)
        content = {
            "settings": self.settings.model_dump(),
            "position": self._at.model_dump(),
            "decided": self.decided,
            "weights": weights,
            "best": None if is_best else self._best,
            "optimizer": self._optimizer.state_dict(),
            "accelerator": self.accelerator.state_dict(),
        }
        write_checkpoint(self.checkpoint, content)
        self.reporter.send_back(self.checkpoint)
        self.reporter.publish(Checkpointed(progress=self._progress()))
        self._saved_at = self._stepping_since = time.monotonic()
        self._saving_s = self._saved_at - began
        if self._is_stopping:
            raise Cancelled

    def _count_time(self) -> None:
        before, self._clock = self._clock, time.monotonic()
        self._at = self._at.changed(seconds=self._at.seconds + self._clock - before)

    @property
    def _step_number(self) -> int:
        return len(self._at.curves) * self.training.steps + self._at.step

    def _report(self) -> None:
        self._reported_at = time.monotonic()
        self.reporter.publish(self._progress())
        self.reporter.progress(_STAGE, self._step_number, self._steps)

    def _progress(self) -> TrainingProgress:
        at, done = self._at, self._step_number - self._first_step
        return TrainingProgress(
            metric=self.objective.metric,
            planned_epochs=self._epochs,
            curves=at.curves,
            position=self._step_number / self.training.steps,
            loss=at.sums[1] / at.sums[0] if at.sums else None,
            seconds_left=(time.monotonic() - self._began) / done * (self._steps - self._step_number) if done else None,
            samples_per_second=at.samples / at.stepping_s if at.stepping_s else None,
            memory=self.memory,
        )

    def _not_a_number(self, which: str) -> Diverged:
        assert self.settings.learning_rate is not None
        lower = min(self.settings.learning_rate / 10, _USUAL_RATE)
        other = " Or train in bf16 or fp32, which have a wider range." * (self.settings.precision == "fp16")
        return Diverged(
            f"The {which} loss turned NaN or infinite in epoch {len(self._at.curves) + 1}. The project is unchanged.",
            f"Train again with a lower learning rate, such as --learning-rate {lower:.0e}."
            f"{other} If that does not help, look for huge values in the data.",
        )
