"""Coverage with clusters, sampling weights and missing outcomes, and with users' own learners.

Each sampling scheme is also fitted as if it were absent, and each learner also without
calibration and clipping, to show what those features are worth.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from benchmarks.designs import DESIGNS
from benchmarks.harness import (
    Case,
    add_designs_option,
    add_estimands_option,
    argument_parser,
    collect_runs,
)
from benchmarks.methods import FOREST, Answer, Method, fit_npcausal, lightgbm
from benchmarks.sampling import SCHEMES
from benchmarks.simulation import Draw, Estimand, generator
from benchmarks.tables import print_errors, print_performance

LEARNER_DESIGNS = ["nie_wager_a", "nie_wager_c", "rare_treatment"]
DESIGN_SETS = {
    "schemes": list(SCHEMES),
    "clusters": [name for name in SCHEMES if "clusters" in name],
    "learners": LEARNER_DESIGNS,
}


def fit_ignoring_scheme(draw: Draw, estimand: Estimand, seed: int) -> Answer:
    """Treat the complete rows as a simple random sample."""
    options = {"missing": "drop"} if np.isnan(draw.y).any() else {}
    return fit_npcausal(replace(draw, options=options), estimand, seed)


SCHEME_METHODS: dict[str, Method] = {"npcausal": fit_npcausal, "ignoring": fit_ignoring_scheme}
LEARNER_METHODS: dict[str, Method] = {
    name + suffix: partial(fit_npcausal, learners=learners, **options)
    for name, learners in {"lightgbm": lightgbm(), "forest": FOREST}.items()
    for suffix, options in {"": {}, "_textbook": {"calibrate": False, "clip": 0}}.items()
}


def load(case: Case) -> Draw:
    if case.design in SCHEMES:
        rng = generator(case.design, case.n, case.seed)
        return SCHEMES[case.design](case.n, rng, case.estimand)
    return DESIGNS[case.design].draw(case.n, case.seed, case.estimand)


def is_due(method: str, case: Case) -> bool:
    return (method in SCHEME_METHODS) == (case.design in SCHEMES)


def main() -> None:
    methods = SCHEME_METHODS | LEARNER_METHODS
    parser = argument_parser(__doc__, methods)
    add_designs_option(parser, DESIGN_SETS)
    add_estimands_option(parser)
    add = parser.add_argument
    add("--size", type=int, default=1000, help="number of rows")
    add("--runs", type=int, default=200, help="runs of each design and estimand")
    args = parser.parse_args()

    cases = [
        Case(design, args.size, estimand, args.first_seed + run)
        for design in args.designs
        for estimand in args.estimands
        for run in range(args.runs)
    ]
    runs = collect_runs("study_designs", cases, load, methods, args, is_due)
    print_performance(runs)
    print_errors(runs)


if __name__ == "__main__":
    main()
