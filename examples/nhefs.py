"""How much weight do people gain by quitting smoking?

Shows categorical covariates, missing outcomes, diagnostics, your own learners, sensitivity to
hidden confounding and a dose-response curve. Saves nhefs.png in the working directory.

The data are from the National Center for Health Statistics' NHANES I Epidemiologic Follow-up
Study, as prepared by Hernán and Robins and packaged in causaldata. The outcome is the change in
kilograms between 1971 and 1982.
"""

import matplotlib.pyplot as plt
from causaldata import nhefs
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from npcausal import ate, ate_bounds, ctseff

smokers = nhefs.load_pandas().data
# All were recorded in 1971, before anyone quit. Five are categorical, and need no encoding.
confounders = [
    "sex", "race", "age", "education", "smokeintensity", "smokeyrs", "exercise", "active", "wt71",
]  # fmt: skip

# 63 people were not weighed in 1982; "mar" adjusts for that and keeps them in the population.
fit = ate("wt82_71", "qsmk", confounders, data=smokers, missing="mar")
print(fit, end="\n\n")

# Look for propensities far from 0 and 1, and for differences under 0.1 after weighting.
print(fit.diagnostics, end="\n\n")

# Other learners should tell the same story.
other = ate(
    "wt82_71",
    "qsmk",
    confounders,
    data=smokers,
    missing="mar",
    outcome_learner=RandomForestRegressor(min_samples_leaf=10, max_features=0.5),
    treatment_learner=make_pipeline(StandardScaler(), LogisticRegression()),
)
print(f"With a forest and a logistic regression: {other.effect}", end="\n\n")

# Suppose that quitters would have gained up to gamma kilograms more, or less, in any case.
sensitivity = ate_bounds(fit, [0, 1, 2, 3, 4])
print(sensitivity, end="\n\n")

# The treatment as an amount: the change in cigarettes a day, among those who changed. Nobody can
# cut down by more than they smoke, so keep to smokers and doses for which that is no obstacle.
changed = smokers.query("15 <= smokeintensity <= 30 and smkintensity82_71 != 0")
curve = ctseff(
    "wt82_71", "smkintensity82_71", confounders, data=changed, missing="mar", a_rng=(-15, 10)
)
print(curve, end="\n\n")
print((curve.at(-15) - curve.at(10)).named("Fifteen fewer a day, against ten more"))

figure, axes = plt.subplots(2, 2, figsize=(11, 8), layout="constrained")
fit.plot_overlap(ax=axes[0, 0])
fit.plot_balance(ax=axes[0, 1])
sensitivity.plot(ax=axes[1, 0])
curve.plot(ax=axes[1, 1])
figure.savefig("nhefs.png")
