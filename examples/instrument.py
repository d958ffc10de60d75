"""The effect of a programme that people were invited to at random, but were free to skip.

The data are simulated, with a true effect of 2.
"""

import numpy as np

from npcausal import ate, ivlate

rng = np.random.default_rng(0)
n = 3000
x, motivation = rng.normal(size=(n, 3)), rng.normal(size=n)
invited = rng.binomial(1, 0.5, size=n)
attended = invited * (x[:, 0] + motivation > 0)
score = 2 * attended + np.sin(x[:, 1]) + motivation + rng.normal(size=n)

# Motivation is not measured, so adjusting for x is not enough.
print("Confounded:", ate(score, attended, x).effect, end="\n\n")

# The chance of an invitation is known by design.
fit = ivlate(score, attended, invited, x, ps=0.5)
print(fit)
print(f"\nValid however weak the instrument: {fit.robust_ci:.2f}")
