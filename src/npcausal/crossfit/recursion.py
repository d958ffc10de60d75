"""Cross-fit an estimand with treatments over time, from the last time back to the first.

The folds go through the recursion side by side. Each regresses targets made from its own fits,
since targets pooled across folds would carry held-out outcomes into training.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from npcausal._typing import BoolArray, FloatArray, IntArray
from npcausal.crossfit.engine import CrossFit, draw_splits, score_means
from npcausal.crossfit.library import library_for
from npcausal.crossfit.options import Options
from npcausal.crossfit.overlap import OverlapError, check_overlap
from npcausal.crossfit.parallel import one_thread
from npcausal.crossfit.plan import plan_models
from npcausal.crossfit.record import HeldOut, Split
from npcausal.crossfit.remainder import probability_error
from npcausal.crossfit.stages import Stage, StageLearner
from npcausal.data.panel import Panel
from npcausal.data.sample import Covariates, Sample
from npcausal.influence.backward import BackwardEstimand, Step
from npcausal.influence.protocol import Propensity, Regression, Response

# A training fold needs this many subjects of each kind for a model to tell the kinds apart.
_FEWEST_OF_A_KIND = 3


@dataclass(frozen=True, eq=False)
class BackwardFit(CrossFit):
    steps: list[Step]  # each time's held-out nuisances, in the last repeat


def cross_fit_backwards(estimand: BackwardEstimand, panel: Panel, options: Options) -> BackwardFit:
    """Estimate the mean of each of the estimand's scores. Every refusal precedes the first fit."""
    subjects, rng = panel.subjects, np.random.default_rng(options.random_state)
    _check_learners(panel, options)
    plans = draw_splits(subjects, options, rng)
    for folds, _ in plans:
        _check_folds(folds, subjects)
    learner = StageLearner(replace(options, calibrate=options.calibrate and options.nsplits > 1))
    splits: list[Split] = []
    scores: list[Mapping[str, FloatArray]] = []
    notes: list[str] = []
    with one_thread():
        for folds, seed in plans:
            recursion = _Recursion(panel, folds, seed, learner, None if splits else notes)
            steps = recursion.run(estimand)
            splits.append(Split(folds, recursion.records()))
            scores.append(estimand.score(panel, steps))
        means = score_means(scores, subjects)
    return BackwardFit(means, splits, notes[::-1], steps)


def _nuisance_name(symbol: str, time: str) -> str:
    return f"{symbol}_t{time}" if time else symbol


def _check_learners(panel: Panel, options: Options) -> None:
    first = panel.at(0, "treatment")
    plan_models("pi", Propensity(first.a, first.arms), first, options)
    library_for("outcome", "binary" if first.binary_outcome else "continuous", first, options)
    if not first.observed.all():
        library_for("missingness", "binary", first, options)
    if len(panel.times) > 1 and first.binary_outcome:
        try:
            library_for("outcome", "continuous", first, options)
        except TypeError:
            raise TypeError(
                "The outcome has only a classifier, but before the last time its targets are "
                "fitted probabilities, not classes. Pass a regressor as outcome_learner, or "
                "list one in sl_lib."
            ) from None


def _check_folds(folds: IntArray, subjects: Sample) -> None:
    n_folds = folds.max() + 1
    if n_empty := n_folds - len(np.unique(folds[subjects.observed])):
        raise ValueError(
            f"{n_empty} of the {n_folds} folds hold none of the {subjects.observed.sum():,} "
            "subjects with an outcome. Lower nsplits, or pass folds that spread them."
        )


@dataclass(frozen=True, eq=False)
class _Recursion:
    """One split's way back through the times."""

    panel: Panel
    folds: IntArray
    seed: int
    learner: StageLearner
    notes: list[str] | None  # None if an earlier split has reported on this sample
    _records: dict[tuple[str, int], HeldOut] = field(default_factory=dict)

    def run(self, estimand: BackwardEstimand) -> list[Step]:
        """Return each time's held-out nuisances."""
        panel, steps = self.panel, list[Step]()
        target = np.tile(panel.subjects.y[:, None], (self.folds.max() + 1, 1, 1))
        for t in reversed(range(len(panel.times))):
            labels = estimand.regression_labels if steps else ()
            (pi, pi_error), (omega, omega_error) = self._propensity(t), self._retention(t)
            step = Step(pi, omega, self._mean(t, target, labels))
            own = self.folds, np.arange(len(panel))
            steps.append(Step(pi[own], omega[own], step.m[own], pi_error, omega_error))
            if t:
                target = estimand.earlier_target(panel, t, step, target)
        return steps[::-1]

    def records(self) -> dict[str, HeldOut]:
        """The nuisances by name, from the first time on."""
        return {
            _nuisance_name(symbol, time): self._records[symbol, t]
            for symbol in ("pi", "omega", "mu")
            for t, time in enumerate(self.panel.times)
            if (symbol, t) in self._records
        }

    def _propensity(self, t: int) -> tuple[FloatArray, FloatArray | float]:
        """Each fold's fit of π_t, and its estimated error."""
        who, sample = self.panel.present(t), self.panel.at(t, "treatment")
        if sample.known_propensity is None and not self._has_both(sample.a, self.folds[who]):
            sample = _without_covariates(sample)
            if np.ptp(sample.a):
                self._note(t, "one arm is so rare that its probability is taken as constant")
        # Bounds and overlap checks belong to the estimand that divides by a propensity.
        stage = self._learn(
            "pi", t, Propensity(sample.a, sample.arms, population="overlap"), sample
        )
        pi, known = stage.by_fold[:, :, 1:], sample.known_propensity is not None
        return _spread(pi, who, 0.0, axis=1), 0.0 if known else self._error(t, sample.a, pi, sample)

    def _retention(self, t: int) -> tuple[FloatArray, FloatArray | float]:
        """Each fold's fit of ω_t, and its estimated error."""
        who = self.panel.present(t)
        stays, folds = self.panel.present(t + 1)[who], self.folds[who]
        if stays.all():
            return np.ones((self.folds.max() + 1, len(who), 1)), 0.0
        sample = self.panel.at(t, "missingness")
        if not self._has_both(stays, folds):
            sample = _without_covariates(sample)
        request = Response(stays, *self._arms(sample, stays, folds))
        stage = self._learn("omega", t, request, sample)
        if self.notes is not None:
            try:
                options = self.learner.options
                findings = check_overlap({"": request}, {"": stage.held_out}, sample, options)
            except OverlapError as refusal:
                raise OverlapError(f"{self._when(t)}{refusal}") from None
            self.notes.extend(self._when(t) + finding for finding in findings)
        if len(sample.x.informative):
            sample = _with_arm_as_covariate(sample)
        error = self._error(t, stays.astype(np.intp), stage.by_fold, sample)
        return _spread(stage.by_fold, who, 1.0, axis=1), error

    def _error(
        self, t: int, events: IntArray, by_fold: FloatArray, sample: Sample
    ) -> FloatArray | float:
        if not (self.learner.options.calibrate and len(sample.x.informative)):
            return 0.0
        who = self.panel.present(t)
        error = probability_error(events, by_fold[:, :, 0], self.folds[who], sample)
        return _spread(error[:, None], who, 0.0, axis=0)

    def _mean(self, t: int, target: FloatArray, labels: tuple[str, ...]) -> FloatArray:
        who, sample = self.panel.present(t), self.panel.at(t, "outcome")
        stays, folds = self.panel.present(t + 1)[who], self.folds[who]
        targets = np.where(stays[:, None], target[:, who], np.nan)
        arms, arm_labels = self._arms(sample, stays, folds)
        held_out = targets[folds, np.arange(len(sample))]
        request = Regression(held_out, arms, arm_labels, target_labels=labels)
        m = self._learn("mu", t, request, sample, list(targets)).by_fold
        m = m.reshape(*targets.shape[:2], len(arm_labels), -1)
        return _spread(np.broadcast_to(m, (*m.shape[:2], 2, m.shape[3])), who, 0.0, axis=1)

    def _learn(
        self,
        symbol: str,
        t: int,
        request: Propensity | Regression | Response,
        sample: Sample,
        targets: Sequence[FloatArray] = (),
    ) -> Stage:
        who, name = self.panel.present(t), _nuisance_name(symbol, self.panel.times[t])
        stage = self.learner.learn(name, request, sample, self.folds[who], self.seed, targets)
        per_subject = {
            key: _spread(values, who, False if values.dtype == bool else np.nan, axis=0)
            for key, values in vars(stage.held_out).items()
            if isinstance(values, np.ndarray)
        }
        self._records[symbol, t] = replace(stage.held_out, **per_subject)  # type: ignore[arg-type]
        return stage

    def _arms(
        self, sample: Sample, stays: BoolArray, folds: IntArray
    ) -> tuple[IntArray, tuple[str, ...]]:
        """The arms to regress on: one for all, if either has almost nobody who stays."""
        if self._has_both(sample.a[stays], folds[stays]):
            return sample.a, sample.arms
        return np.zeros(len(sample), np.intp), ("all",)

    def _has_both(self, kinds: IntArray | BoolArray, folds: IntArray) -> bool:
        counts = np.zeros((self.folds.max() + 1, 2))
        np.add.at(counts, (folds, kinds.astype(np.intp)), 1)
        in_training = counts.sum(axis=0) - counts if len(counts) > 1 else counts
        return bool(in_training.min() >= _FEWEST_OF_A_KIND)

    def _when(self, t: int) -> str:
        return f"Time {self.panel.times[t]}: " if self.panel.times[t] else ""

    def _note(self, t: int, remark: str) -> None:
        if self.notes is not None:
            self.notes.append(self._when(t) + remark.capitalize() + ".")


def _spread(values: FloatArray, who: BoolArray, fill: float, axis: int) -> FloatArray:
    """From the subjects present, along `axis`, to all subjects."""
    if who.all():
        return values
    spread = np.full((*values.shape[:axis], len(who), *values.shape[axis + 1 :]), fill)
    spread.swapaxes(0, axis)[who] = values.swapaxes(0, axis)
    return spread


def _without_covariates(sample: Sample) -> Sample:
    return replace(sample, x=replace(sample.x, informative=np.empty(0, np.intp)))


def _with_arm_as_covariate(sample: Sample) -> Sample:
    matrix = np.column_stack([sample.x.varying, sample.a])
    names = tuple(map(str, range(matrix.shape[1])))
    return replace(sample, x=Covariates(matrix, names, np.arange(matrix.shape[1])))
