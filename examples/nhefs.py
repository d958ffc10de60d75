"""How much weight do people gain by quitting smoking?

The data are from the NHANES I Epidemiologic Follow-up Study, as prepared by Hernán and Robins.
The outcome is the change in kilograms between 1971 and 1982.
"""

from causaldata import nhefs

from npcausal import ate

smokers = nhefs.load_pandas().data
confounders = [
    "sex", "race", "age", "education", "smokeintensity", "smokeyrs", "exercise", "active", "wt71",
]  # fmt: skip

# 63 people were not weighed in 1982; "mar" adjusts for that and keeps them in the population.
fit = ate("wt82_71", "qsmk", confounders, data=smokers, missing="mar")
print(fit)
