"""Draw the README's plot."""

from pathlib import Path

from causaldata import nhefs
from matplotlib.figure import Figure

from npcausal import ate, ate_bounds

x = ["sex", "race", "age", "education", "smokeintensity", "smokeyrs", "exercise", "active", "wt71"]
fit = ate("wt82_71", "qsmk", x, data=nhefs.load_pandas().data, missing="mar")

figure = Figure(figsize=(9, 3.2), layout="constrained")
left, right = figure.subplots(1, 2)
fit.plot_balance(ax=left, top=8)
ate_bounds(fit, 4).plot(ax=right)
figure.savefig(Path(__file__).parents[1] / "nhefs.png", dpi=90)
