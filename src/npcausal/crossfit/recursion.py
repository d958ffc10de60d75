"""Cross-fit an estimand with treatments over time, from the last time back to the first.

The folds go through the recursion side by side. Each regresses targets made from its own fits,
since targets pooled across folds would carry held-out outcomes into training.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from npcausal._typing import BoolArray, FloatArray, IntArray
from npcausal.crossfit.backward_correction import corrected_scores
from npcausal.crossfit.engine import WITHOUT_SPLITTING, CrossFit, draw_splits, score_means
from npcausal.crossfit.library import library_for
from npcausal.crossfit.options import Options
from npcausal.crossfit.overlap import OverlapError, check_overlap
from npcausal.crossfit.parallel import one_thread
from npcausal.crossfit.plan import plan_models
from npcausal.crossfit.propensity import balancing_weights, lower_bounds
from npcausal.crossfit.rare_arms import ArmGroups, common_kinds
from npcausal.crossfit.record import HeldOut, Split
from npcausal.crossfit.remainder import probability_error
from npcausal.crossfit.stages import Stage, StageLearner
from npcausal.data.panel import Panel
from npcausal.data.sample import Covariates, Sample
from npcausal.influence.arm_means import at_own_arm
from npcausal.influence.backward import BackwardEstimand, Step
from npcausal.influence.protocol import Propensity, Regression, Response


@dataclass(frozen=True, eq=False)
class BackwardFit(CrossFit):
    steps: list[Step]  # each time's held-out nuisances, in the last repeat
    plugins: list[Mapping[str, FloatArray]]  # each repeat's scores without their corrections


def cross_fit_backwards(
    estimand: BackwardEstimand, panel: Panel, options: Options, *, divides: bool = False
) -> BackwardFit:
    """Estimate the mean of each of the estimand's scores. Every refusal precedes the first fit.

    An estimand that `divides` by the propensities is told the least to divide by.
    """
    subjects, rng = panel.subjects, np.random.default_rng(options.random_state)
    _check_learners(panel, options)
    plans = draw_splits(subjects, options, rng)
    for folds, _ in plans:
        _check_folds(folds, subjects)
    learner = StageLearner(replace(options, calibrate=options.calibrate and options.nsplits > 1))
    splits: list[Split] = []
    scores: list[Mapping[str, FloatArray]] = []
    plugins: list[Mapping[str, FloatArray]] = []
    notes = [WITHOUT_SPLITTING] if options.nsplits == 1 else []
    plugin, linearised = (getattr(estimand, name, None) for name in ("plugin", "linearised"))
    with one_thread():
        for folds, seed in plans:
            recursion = _Recursion(
                panel, folds, seed, learner, None if splits else notes, divides, bool(linearised)
            )
            steps = recursion.run(estimand)
            splits.append(Split(folds, recursion.records()))
            scores.append(estimand.score(panel, steps))
            if linearised and learner.options.calibrate:
                scores[-1] = corrected_scores(scores[-1], linearised(panel, steps), panel)
            plugins.append(plugin(panel, steps) if plugin else {})
        means = score_means(scores, subjects)
    for name in plugins[0]:
        plain = np.average([each[name] for each in plugins], axis=1, weights=subjects.weights)
        means[name] = means[name].with_plugin(plain)
    return BackwardFit(means, splits, notes[::-1], steps, plugins)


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
    divides: bool
    doubly_robust: bool  # if not, the score is given the probabilities' estimated errors
    _records: dict[tuple[str, int], HeldOut] = field(default_factory=dict)

    def run(self, estimand: BackwardEstimand) -> list[Step]:
        """Return each time's held-out nuisances."""
        panel, steps = self.panel, list[Step]()
        target = np.tile(panel.subjects.y[:, None], (self.folds.max() + 1, 1, 1))
        for t in reversed(range(len(panel.times))):
            labels = estimand.regression_labels if steps else ()
            (pi, pi_error), (omega, omega_error) = self._propensity(t), self._retention(t)
            least = self._bound(t) if self.divides else 0.0
            step = Step(pi, omega, self._mean(t, target, labels), least_pi=least)
            own = self.folds, np.arange(len(panel))
            held_out = pi[own], omega[own], step.m[own], pi_error, omega_error
            steps.append(Step(*held_out, least, self._common(t, panel.present(t + 1))))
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
        known, common = sample.known_propensity is not None, self._common(t, who)
        # Bounds and overlap checks belong to the estimand that divides by a propensity.
        request = Propensity(sample.a, sample.arms, population="overlap")
        if not known and not common[sample.a].all() and np.ptp(sample.a):
            self._note(t, "one arm is so rare that its probability is taken as constant")
        if known or common.all():
            stage = self._learn("pi", t, request, sample)
        elif common.sum() < 2:
            sample = _without_covariates(sample)
            stage = self._learn("pi", t, request, sample)
        else:
            groups = ArmGroups.of(sample.a, sample.arms, common)
            merged = replace(request, arms=groups.of_arm[sample.a], labels=groups.labels)
            stage = groups.split(self._learn("pi", t, merged, sample), sample)
        self._record("pi", t, stage)
        pi = stage.by_fold[:, :, 1:]
        return _spread(pi, who, 0.0, axis=1), 0.0 if known else self._error(t, sample.a, pi, sample)

    def _bound(self, t: int) -> FloatArray | float:
        """The least to divide each subject by. The record of π_t gains the weights that result.

        Other arms do not pay for the bound: a treatment that is certain keeps its weight of one.
        """
        who, record = self.panel.present(t), self._records["pi", t]
        a, least = self.panel.a[who, t], np.zeros(len(who))
        if self.panel.known_propensity is None:
            taken, codes = np.unique(a, return_inverse=True)
            request = Propensity(codes, tuple(map(str, taken)))
            weights = self.panel.subjects.weights[who]
            least[who] = lower_bounds(request, weights, self.learner.options.clip)[codes]
        divisors = np.maximum(record.values[who], least[who, None])
        inverse = balancing_weights(Propensity(a, record.labels), divisors)
        self._records["pi", t] = replace(
            record,
            bounded=at_own_arm(record.values, self.panel.a[:, t]) < least,
            balancing_weights=_spread(inverse, who, np.nan, axis=0),
        )
        return least[:, None]

    def _retention(self, t: int) -> tuple[FloatArray, FloatArray | float]:
        """Each fold's fit of ω_t, and its estimated error."""
        who = self.panel.present(t)
        stays, folds = self.panel.present(t + 1)[who], self.folds[who]
        if stays.all():
            return np.ones((self.folds.max() + 1, len(who), 1)), 0.0
        sample = self.panel.at(t, "missingness")
        if not common_kinds(stays.astype(np.intp), 2, folds, self.folds.max() + 1).all():
            sample = _without_covariates(sample)
        # An arm that almost all leave is merged in the regression. Only ω can show that it is lost.
        groups = self._groups(t, who)
        request = Response(stays, groups.of_arm[sample.a], groups.labels)
        stage = self._learn("omega", t, request, sample)
        self._record("omega", t, stage)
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
        wanted = self.learner.options.calibrate and not self.doubly_robust
        if not (wanted and len(sample.x.informative)):
            return 0.0
        who = self.panel.present(t)
        error = probability_error(events, by_fold[:, :, 0], self.folds[who], sample)
        return _spread(error[:, None], who, 0.0, axis=0)

    def _mean(self, t: int, target: FloatArray, labels: tuple[str, ...]) -> FloatArray:
        who, sample = self.panel.present(t), self.panel.at(t, "outcome")
        stays, folds = self.panel.present(t + 1)[who], self.folds[who]
        targets = np.where(stays[:, None], target[:, who], np.nan)
        groups = self._groups(t, self.panel.present(t + 1))
        held_out = targets[folds, np.arange(len(sample))]
        request = Regression(held_out, groups.of_arm[sample.a], groups.labels, target_labels=labels)
        stage = self._learn("mu", t, request, sample, list(targets))
        self._record("mu", t, stage)
        m = stage.by_fold.reshape(*targets.shape[:2], len(groups.labels), -1)
        if groups.labels != sample.arms:
            m = m[:, :, groups.of_arm]
        return _spread(m, who, 0.0, axis=1)

    def _learn(
        self,
        symbol: str,
        t: int,
        request: Propensity | Regression | Response,
        sample: Sample,
        targets: Sequence[FloatArray] = (),
    ) -> Stage:
        who, name = self.panel.present(t), _nuisance_name(symbol, self.panel.times[t])
        # The first time's fits make no earlier target.
        every_row = t > 0 or not self.doubly_robust
        folds = self.folds[who]
        return self.learner.learn(name, request, sample, folds, self.seed, targets, every_row)

    def _record(self, symbol: str, t: int, stage: Stage) -> None:
        who = self.panel.present(t)
        per_subject = {
            key: _spread(values, who, False if values.dtype == bool else np.nan, axis=0)
            for key, values in vars(stage.held_out).items()
            if isinstance(values, np.ndarray)
        }
        self._records[symbol, t] = replace(stage.held_out, **per_subject)  # type: ignore[arg-type]

    def _groups(self, t: int, who: BoolArray) -> ArmGroups:
        """The arms to regress on, of which each needs some subjects among `who`."""
        return ArmGroups.of(self.panel.a[who, t], self.panel.subjects.arms, self._common(t, who))

    def _common(self, t: int, who: BoolArray) -> BoolArray:
        n_arms, n_folds = len(self.panel.subjects.arms), self.folds.max() + 1
        return common_kinds(self.panel.a[who, t], n_arms, self.folds[who], n_folds)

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
