"""Can survey controls recover the result of a job-training experiment?

Shows known propensities, poor overlap and the effect on the treated. Saves lalonde.png in the
working directory.

The data are LaLonde's, from the National Supported Work Demonstration and the Current Population
Survey, as prepared by Dehejia and Wahba and packaged in causaldata. The outcome is earnings in
1978, in dollars.
"""

import matplotlib.pyplot as plt
import pandas as pd
from causaldata import cps_mixtape, nsw_mixtape

from npcausal import OverlapError, ate, att

experiment = nsw_mixtape.load_pandas().data
covariates = ["age", "educ", "black", "hisp", "marr", "nodegree", "re74", "re75"]

# Training was assigned at random, so everyone had the same propensity.
benchmark = ate("re78", "treat", data=experiment, ps=experiment["treat"].mean())
print(f"The experiment: {benchmark.effect}", end="\n\n")

# Now replace the experiment's controls with a survey of the whole workforce.
study = pd.concat([experiment.query("treat == 1"), cps_mixtape.load_pandas().data])
study = study.reset_index(drop=True)
print(f"Without adjustment: {ate('re78', 'treat', data=study).effect}", end="\n\n")

# Most workers resemble no trainee, so the data cannot say what training would do for them.
try:
    ate("re78", "treat", covariates, data=study)
except OverlapError as error:
    print(f"The average effect is refused. {error}", end="\n\n")

# The trainees do resemble some workers, and that is all that their own effect needs.
fit = att("re78", "treat", covariates, data=study)
print(fit, fit.diagnostics.overlap.round(3), fit.diagnostics.balance.round(2), sep="\n\n")

figure, axes = plt.subplots(1, 2, figsize=(11, 4), layout="constrained")
fit.plot_overlap(ax=axes[0])
fit.plot_balance(ax=axes[1])
figure.savefig("lalonde.png")
