"""Validating the candidates of a budget search, with early stopping for one that can no longer meet the budget."""

from dataclasses import dataclass, replace

import numpy as np
import onnx_ir as ir

from workbench.base.errors import InputError
from workbench.jobs.reporter import Reporter
from workbench.measure.accuracy import AccuracyAccumulator, Candidate, Evaluation, run_each
from workbench.measure.judges import ClassJudge
from workbench.measure.results import Accuracy
from workbench.network.tensors import Arrays
from workbench.search.confidence_bounds import (
    SHORTFALL,
    Assured,
    assured_agreement,
    assured_by,
    error_margin,
    is_exact,
    meets,
)
from workbench.search.near_misses import NearMisses
from workbench.search.reference_outputs import ReferenceOutputs
from workbench.search.replay import Replay
from workbench.targets.engine_spec import Budget


@dataclass(frozen=True)
class Trial:
    """An engine that has run on all the samples."""

    accuracy: Accuracy
    assured: Assured
    is_met: bool


class Trials:
    """The samples that are most easily changed come first, so an engine that will fail does so early.

    Among many candidates, one is likely to change few answers by luck. So a classifier's agreement is also bounded
    by its near misses, which are too many to be lucky in.
    """

    def __init__(self, network: ir.Model, evaluation: Evaluation, budget: Budget, reporter: Reporter) -> None:
        self._evaluation, self._budget, self._reporter = evaluation, budget, reporter
        self._outputs = ReferenceOutputs(network)
        self.judge = evaluation.judge(network, self.sample(0)[1])
        if budget.min_agreement is not None and self.judge.answers in ("values", "embeddings"):
            raise InputError(
                "The network's outputs are plain values, with no classes or boxes to agree on.",
                "Give a largest error instead, with --max-error. Or say what the answers are, on the Data page or "
                "with `workbench data PROJECT --answers KIND`.",
            )
        count = evaluation.samples.count
        self._margins, self._totals, self._misses = np.zeros((3, count))
        for index in range(count):
            reporter.progress("Running fp32 on the validation data", index, count)
            _, expected = self.sample(index)
            self._margins[index], self._totals[index] = (
                self.judge.margin(expected),
                self.judge.compare(expected, expected).total,
            )
        if budget.min_agreement is not None and not self._totals.any():
            raise InputError(
                "The fp32 network finds no box in the validation data, so there is nothing to agree on.",
                "Use images that hold what it detects, or lower the least score on the Data page or with "
                "`workbench data PROJECT --min-score S`.",
            )

    def sample(self, index: int) -> tuple[Arrays, Arrays]:
        """Its inputs, and the fp32 network's outputs."""
        return self._outputs.of(self._evaluation.samples, index)

    def run(self, candidate: Candidate, ran_in: str, title: str, *, to_the_end: bool) -> Trial | None:
        """None if it was given up on."""
        accumulator, order = (
            AccuracyAccumulator(self.judge, self._evaluation),
            np.lexsort((self._margins, -self._misses)),
        )
        # What the counts would come to if every sample that is still to run agreed.
        agreed = total = float(self._totals.sum())
        near_misses, may_give_up = NearMisses(), not to_the_end and not is_exact(ran_in)
        signature = self._outputs.signature
        replay = Replay(signature, candidate.runner, candidate.batch) if signature.state else None
        for start in range(0, len(order), candidate.batch):
            self._reporter.progress(title, start, len(order))
            indices = order[start : start + candidate.batch].tolist()
            inputs, expected = zip(*map(self.sample, indices), strict=True)
            rows = {name: np.concatenate([row[name] for row in inputs]) for name in inputs[0]}
            if replay is not None:
                actual = [replay.of(self._evaluation.samples, index) for index in indices]
            else:
                actual = run_each(signature, candidate.runner.run, rows, candidate.batch)
            for index, wanted, found in zip(indices, expected, actual, strict=True):
                verdict = accumulator.add(index, wanted, found)
                agreed += verdict.agreed - self._totals[index]
                total += verdict.total - self._totals[index]
                self._misses[index] += 1 - verdict.agreed / verdict.total if verdict.total else 0
                if isinstance(self.judge, ClassJudge):
                    near_misses.add(wanted[self.judge.output], found[self.judge.output], has_changed=not verdict.agreed)
            at_best = self._bounded(assured_agreement(100 * agreed / (total or 1), total), near_misses)
            if may_give_up and not self._budget.allows(at_best, accumulator.largest_error * error_margin(len(order))):
                self._misses[indices] += 1
                return None
        accuracy = accumulator.result(candidate.runner.device_name)
        assured = assured_by(accuracy, ran_in)
        if assured.agreement is not None and not is_exact(ran_in):
            assured = replace(assured, agreement=self._bounded(assured.agreement, near_misses))
        is_met = meets(self._budget, accuracy, ran_in) and self._budget.allows(assured.agreement, assured.error)
        return Trial(accuracy, assured, is_met)

    def _bounded(self, agreement: float, near_misses: NearMisses) -> float:
        """As far as the near misses allow, if the samples that have not run yet add none."""
        if not near_misses.samples:
            return agreement
        rate = replace(near_misses, samples=self._evaluation.samples.count).highest_rate
        return min(agreement, 100 - 100 * rate + SHORTFALL)
