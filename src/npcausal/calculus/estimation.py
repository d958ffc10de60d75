"""From an expression to its influence function, and to its cross-fitted one-step estimate."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Unpack, get_args

import numpy as np

from npcausal._checks import is_flag
from npcausal.calculus.allowance import Care, Remainder, with_allowance
from npcausal.calculus.derivation import derive
from npcausal.calculus.estimand import DerivedEstimand
from npcausal.calculus.expression import ColumnRole, Expression, Name, Node, as_expression
from npcausal.calculus.observations import binary_columns, missing_at_random, observe
from npcausal.calculus.poles import refuse_zero_crossings
from npcausal.calculus.printing import InfluenceFunction, as_written
from npcausal.crossfit.engine import CrossFit, cross_fit
from npcausal.crossfit.options import Options
from npcausal.crossfit.record import Split
from npcausal.data.arms import read_treatment
from npcausal.data.known_propensity import read_known_propensity
from npcausal.data.read import check_missing
from npcausal.data.sample import Sample
from npcausal.data.table import Table
from npcausal.estimators.keywords import ExpressionKeywords, shared_keywords
from npcausal.inference.estimate import Estimate
from npcausal.influence.protocol import Propensity, Role
from npcausal.results.fit import Fit

# A note says so when the allowance lengthens an interval by this factor.
_NOTABLY_WIDER = 1.25


class DerivedFit(Fit):
    """A `Fit` of an estimand written in the calculus.

    Attributes
    ----------
    influence_function : InfluenceFunction
        The formula behind the estimate, with the definition of each column of `nuis`.
    """

    influence_function: InfluenceFunction


def influence_function(estimand: Expression | Mapping[str, Expression]) -> InfluenceFunction:
    """Derive an estimand's efficient influence function in the nonparametric model.

    Parameters
    ----------
    estimand : Expression, or dict of them
        A number built from `E`, `col` and `density`.

    Returns
    -------
    InfluenceFunction
        It prints as text, and as LaTeX in a notebook.

    Examples
    --------
    >>> from npcausal.calculus import E, col, influence_function
    >>> influence_function(E(E(col("y"), given="x", where=col("a") == 1)))
    psi = E[E[y | x, a = 1]]
    phi = mu_1 + 1{a = 1}*(y - mu_1)/pi_1 - theta
    <BLANKLINE>
    Means:
      theta = E[mu_1]
    <BLANKLINE>
    Nuisances:
      mu_1 = E[y | x, a = 1]
      pi_1 = P(a = 1 | x)
    """
    nodes = _named(estimand)
    return InfluenceFunction.of(derive(nodes), nodes)


@shared_keywords
def estimate(
    estimand: Expression | Mapping[str, Expression],
    data: Any = None,
    *,
    discrete: bool | None = None,
    **options: Unpack[ExpressionKeywords],
) -> DerivedFit:
    """Estimate any smooth function of means, conditional means and densities.

    The estimand is the expression's value under the distribution of the data; whether that is a
    causal effect rests on your own identifying assumptions. Its influence function is derived,
    each nuisance in it is fitted once in each fold, and every outermost mean gets a one-step
    estimate. The interval needs each `where` event to be possible at every value of its `given`,
    and the nuisances to be estimated well. Where the estimand is curved in them, it is widened.

    Parameters
    ----------
    estimand : Expression, or dict of them by row name
        A number built from `E`, `col` and `density`. Several share their nuisances.
    discrete : bool, optional
        Whether the numeric columns of a `density` are categories. By default whole numbers with
        few values are.
    **options

    Returns
    -------
    DerivedFit
        A row for each estimand, of which the last is the headline; and ``influence_function``.

    Raises
    ------
    NotDifferentiableError
        If the estimand has no influence function.

    Examples
    --------
    >>> import numpy as np
    >>> from npcausal.calculus import E, col, estimate
    >>> rng = np.random.default_rng(0)
    >>> x, a = rng.normal(size=2000), rng.integers(2, size=2000)
    >>> data = {"x": x, "a": a, "y": 2 * a * x + rng.normal(size=2000)}
    >>> tau = E(col("y"), "x", where=col("a") == 1) - E(col("y"), "x", where=col("a") == 0)
    >>> round(estimate(E(tau**2) - E(tau) ** 2, data=data).effect.est)
    4
    """
    settings, nodes = Options(**options), _named(estimand)
    check_missing(settings.missing, ("raise", "drop", "mar"))
    if discrete is not None and not is_flag(discrete):
        raise ValueError(f"discrete must be True, False or None; got {discrete!r:.60}.")
    if data is None:
        raise TypeError("estimate() needs `data`, the table that holds the estimand's columns.")
    design = {"weights": settings.weights, "clusters": settings.clusters}
    table = Table(_columns(nodes), data, settings.ps, folds=settings.fold_labels, **design)
    if settings.missing == "mar":
        nodes = {name: missing_at_random(node, table) for name, node in nodes.items()}
    derivation = derive(nodes, binary_columns(list(nodes.values()), table))
    observed = observe(derivation, table, settings.missing)
    derived = DerivedEstimand(
        derivation, table, observed, _roles(nodes), discrete, settings.missing
    )
    sample = _with_known_propensity(derived, table)
    _refuse_unused_learners(derived, settings)

    fitted = cross_fit(derived, sample, settings)
    rows, notes = _rows(derived, fitted, _care(derived, settings))
    # Balance is measured on the covariates of the first propensity.
    requests = ((link.x, link.request({})) for link in derived.links.values())
    x = next((x for x, r in requests if isinstance(r, Propensity) and r.among is None), sample.x)
    sample = replace(sample, x=x, notes=tuple(dict.fromkeys(table.rows.notes)))
    splits = [_without_fold_fits(split) for split in fitted.splits]
    notes = [*fitted.notes, *notes]
    fit = DerivedFit("One-step estimate", rows, sample, splits, settings.ci_level, notes=notes)
    fit.influence_function = InfluenceFunction.of(derivation, nodes)
    return fit


def _named(estimand: Expression | Mapping[str, Expression]) -> dict[str, Node]:
    if not isinstance(estimand, Mapping):
        node = as_expression(estimand).node
        written = as_written(node).text
        return {written if len(written) <= 40 else "psi": node}
    if not estimand:
        raise ValueError("The dict of estimands is empty. Give at least one.")
    return {str(name): as_expression(each).node for name, each in estimand.items()}


def _columns(nodes: Mapping[str, Node]) -> list[Name]:
    parts = [part for node in nodes.values() for part in node.walk()]
    names = [part.detail[0] for part in parts if part.op == "column"]
    names += [name for part in parts if part.op in ("mean", "density") for name in part.detail]
    if not names:
        raise ValueError("The estimand names no column, so there is nothing to fit.")
    return list(dict.fromkeys(names))


def _roles(nodes: Mapping[str, Node]) -> dict[Name, Role]:
    roles: dict[Name, Role] = {}
    for part in (part for node in nodes.values() for part in node.walk()):
        if part.op == "column" and part.detail[1] is not None:
            name, role = part.detail
            if roles.setdefault(name, role) != role:
                raise ValueError(
                    f"col({name!r}) has two roles, {roles[name]} and {role}. Keep one."
                )
    return roles


def _with_known_propensity(derived: DerivedEstimand, table: Table) -> Sample:
    if "ps" not in table.rows.given:
        return derived.sample
    graph = derived.derivation.graph
    groups = [group for group in derived.requests.groups if group.kind == "pi"]
    if len(groups) != 1 or len(graph.variables(graph[groups[0].first].target)) != 1:
        raise ValueError(
            "ps stands for the probabilities of one column's values, but the estimand needs "
            f"{len(groups)} models of events. See influence_function(), and leave out ps."
        )
    (name,), notes = graph.variables(graph[groups[0].first].target), table.rows.notes
    arms = read_treatment(
        table.variable([name]), notes, reference=None, treated=None, two_arms=None
    )
    by_arm = read_known_propensity(
        table.rows.given["ps"], arms, derived.sample.units.clusters, notes
    )
    request = derived.requests.request(groups[0], {})
    in_class = np.zeros((len(arms.labels), len(request.labels)))
    in_class[arms.codes, request.arms] = 1
    return replace(derived.sample, known_propensity=by_arm @ in_class)


def _refuse_unused_learners(derived: DerivedEstimand, options: Options) -> None:
    fitted = (derived.links[group.name] for group in derived.requests.groups if group.kind != "nu")
    used = {link.request({}).role for link in fitted}
    for role in (*get_args(ColumnRole.__value__), "density"):
        if role not in used and getattr(options, f"{role}_learner") is not None:
            hint = f" To have it predict a column, write col(name, role={role!r})."
            raise ValueError(
                f"No nuisance of this estimand has the role {role!r}, so {role}_learner would go "
                f"unused. Leave it out.{hint * (role != 'density')}"
            )
    own = [getattr(options, f"{role}_learner") is not None for role in used - {"density"}]
    if options.sl_lib is not None and own and all(own):
        raise ValueError("Every nuisance has its own learner, so sl_lib would go unused.")


def _care(derived: DerivedEstimand, options: Options) -> Care:
    if not options.calibrate or options.nsplits == 1:
        return "textbook"
    roles = {link.request({}).role for link in derived.links.values() if link.keep_folds}
    chosen = [options.sl_lib, *(getattr(options, f"{role}_learner") for role in roles)]
    return "remove" if all(each is None for each in chosen) else "widen"


def _rows(
    derived: DerivedEstimand, fitted: CrossFit, care: Care
) -> tuple[dict[str, Estimate], list[str]]:
    """Each estimand from the outermost means, and notes on the intervals that were widened."""
    means = {average: fitted.estimates[average.name] for average in derived.derivation.scores}
    remainders = dict(zip(means, _remainders(derived, fitted.splits), strict=True))
    rows, notes = {}, []
    for name, row in derived.derivation.rows.items():
        rows[name], first_order = with_allowance(row, means, remainders, care)
        if not np.isfinite([rows[name].est, rows[name].se]).all():
            raise ValueError(
                f"{name} is undefined, or not differentiable, at the estimated means "
                f"({', '.join(f'{means[s].est:.4g}' for s in sorted(row.free_symbols, key=str))}), "
                "as at a division by zero, or a log or a root of what is not positive. Estimate "
                "the expression inside it, and transform that interval."
            )
        if rows[name].se > _NOTABLY_WIDER * first_order:
            notes.append(
                f"The influence function of {name} is small beside the second-order error, so its "
                f"standard error is raised from {first_order:.2g} to a conservative one."
            )
    return rows, notes


def _remainders(derived: DerivedEstimand, splits: Sequence[Split]) -> list[Remainder]:
    """Each outermost mean's, as the median over repeats."""
    sizes, sample = [], derived.sample
    for split in splits:
        kept = {name: n.by_fold for name, n in split.nuisances.items() if n.by_fold is not None}
        values, by_fold = derived.values(sample, split.values), derived.requests.fitted(kept)
        refuse_zero_crossings(derived.derivation, values)
        sizes.append(
            [
                derived.curvature.remainder(average, values, by_fold, sample.units)
                for average in derived.derivation.scores
            ]
        )
    return [Remainder(*pair) for pair in np.median(sizes, axis=0)]


def _without_fold_fits(split: Split) -> Split:
    nuisances = {name: replace(each, by_fold=None) for name, each in split.nuisances.items()}
    return Split(split.folds, nuisances)
