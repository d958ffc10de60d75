"""Choose the learners yourself, and check how well they did."""

from causaldata import nhefs
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR

from npcausal import ate

fit = ate(
    "wt82_71",
    "qsmk",
    ["sex", "race", "age", "education", "smokeintensity", "smokeyrs", "wt71"],
    data=nhefs.load_pandas().data,
    missing="drop",
    treatment_learner=make_pipeline(StandardScaler(), LogisticRegression()),
    # The outcome has no learner of its own, so it gets a stack of these.
    sl_lib=["SL.glm", "SL.rpart", ("svr", make_pipeline(StandardScaler(), SVR(C=3)))],
)
print(fit, fit.diagnostics, sep="\n\n")
