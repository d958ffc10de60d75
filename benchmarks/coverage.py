"""Bias, RMSE, coverage and interval length on the simulated designs, beside oracle and peers."""

import argparse

from benchmarks.coverage_targets import print_targets
from benchmarks.designs import DESIGNS
from benchmarks.harness import (
    Case,
    add_designs_option,
    add_estimands_option,
    argument_parser,
    collect_runs,
)
from benchmarks.methods import METHODS
from benchmarks.simulation import Draw
from benchmarks.tables import print_errors, print_performance

SIZES = [300, 2000, 20_000]
# From this many covariates one DoubleML fit takes minutes, so it runs only on request.
WIDE = 1000
DESIGN_SETS = {
    "tuning": [name for name, design in DESIGNS.items() if not design.held_out],
    "held_out": [name for name, design in DESIGNS.items() if design.held_out],
}


def default_runs(n: int) -> int:
    return 200 if n <= 5000 else 20


def parse_arguments() -> argparse.Namespace:
    parser = argument_parser(__doc__, METHODS)
    add_designs_option(parser, DESIGN_SETS)
    add_estimands_option(parser)
    add = parser.add_argument
    add("--sizes", nargs="+", type=int, default=SIZES, help="numbers of rows")
    add("--runs", nargs="+", type=int, help="one number or one per size; 200, or 20 for large n")
    add("--peer-runs", nargs="+", type=int, help="the same for DoubleML, if it should run fewer")
    add("--wide-peer-runs", type=int, default=0, help="DoubleML's runs on 1,000 covariates or more")
    add("--summary", action="store_true", help="leave out the tables of single designs")
    args = parser.parse_args()

    def by_size(counts: list[int]) -> dict[int, int]:
        if len(counts) not in (1, len(args.sizes)):
            parser.error("--runs and --peer-runs take one number, or one for each of --sizes")
        return dict(zip(args.sizes, counts * len(args.sizes), strict=False))

    args.runs = by_size(args.runs or [default_runs(n) for n in args.sizes])
    args.peer_runs = by_size(args.peer_runs) if args.peer_runs else args.runs
    return args


def load(case: Case) -> Draw:
    return DESIGNS[case.design].draw(case.n, case.seed, case.estimand)


def main() -> None:
    args = parse_arguments()
    cases = [
        Case(design, n, estimand, args.first_seed + run)
        for n, count in args.runs.items()
        for run in range(count)
        for design in args.designs
        for estimand in args.estimands
        if estimand in DESIGNS[design].estimands
    ]

    def is_due(method: str, case: Case) -> bool:
        if not method.startswith("doubleml"):
            return True
        is_wide = DESIGNS[case.design].width(case.n) >= WIDE
        count = args.wide_peer_runs if is_wide else args.peer_runs[case.n]
        return case.seed < args.first_seed + count

    runs = collect_runs("coverage", cases, load, METHODS, args, is_due)
    if not args.summary:
        print_performance(runs)
    print_targets(runs)
    print_errors(runs)


if __name__ == "__main__":
    main()
