"""One file per estimand: the nuisances it needs, its scores, and how they combine."""
