"""Coverage, regret and speed of `optimal_rule`.

Coverage is scored against the population's values under the rule that ``fit.predict`` gives, and
for `best value` under the best possible rule. `regret` is the gap between those two rules.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from benchmarks.cate import population, timed
from benchmarks.designs import DESIGNS as POPULATIONS
from benchmarks.published_designs import nie_wager_c
from benchmarks.repetition import argument_parser, print_experiments, print_profiles
from benchmarks.simulation import Array, Design, Units
from npcausal import optimal_rule


def no_effect(u: Array, rng: np.random.Generator) -> Units:
    """Every rule is as good as any other, so the learned one follows noise."""
    units = nie_wager_c(u, rng)
    return replace(units, outcome_mean=units.outcome_mean[:, [0, 0]])


DESIGNS = {
    # The effect changes sign in the first two, and is always positive in nie_wager_c.
    **{name: POPULATIONS[name] for name in ("nie_wager_d", "varying_effects", "nie_wager_c")},
    "no_effect": Design("no_effect", no_effect, 6),
}


def experiment(design: str, n: int, seed: int) -> dict[str, float]:
    data = DESIGNS[design].draw(n, seed)
    fit, seconds = timed(partial(optimal_rule, random_state=seed, n_jobs=1), data.y, data.a, data.x)
    none = population(DESIGNS[design], 2**17)[1].outcome_mean[:, 0].mean()
    _, units = population(DESIGNS[design], 2**13)
    gain, best = units.effect @ fit.predict(units.x) / 2**13, units.effect.clip(min=0).mean()

    def covers(row: str, true: float) -> bool:
        low, high = fit[row].ci()
        return low <= true <= high

    return {
        "value": covers("Value", none + gain),
        "over all": covers("Gain over treating all", gain - units.effect.mean()),
        "over none": covers("Gain over treating none", gain),
        "best value": covers("Value", none + best),
        "length": np.ptp(fit.effect.ci()),
        "regret": best - gain,
        "CPU s": seconds,
    }


def prepare(n: int) -> Callable[[], object]:
    data = DESIGNS["nie_wager_d"].draw(n, 0)
    return lambda: optimal_rule(data.y, data.a, np.asarray(data.x)[:, :5], n_jobs=1)


def main() -> None:
    parser = argument_parser(__doc__, DESIGNS)
    parser.set_defaults(sizes=[2000], runs=[80], timed=[200, 100_000])
    args = parser.parse_args()
    print_experiments(experiment, args)
    print_profiles(prepare, args.timed)


if __name__ == "__main__":
    main()
