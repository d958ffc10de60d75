"""Counterparts of the learners that R's SuperLearner knows by name."""

from collections.abc import Callable

lazy from sklearn import dummy, ensemble, linear_model, neighbors, neural_network, tree
lazy from sklearn.compose import TransformedTargetRegressor
lazy from sklearn.model_selection import GridSearchCV
lazy from sklearn.pipeline import make_pipeline
lazy from sklearn.preprocessing import PolynomialFeatures, SplineTransformer, StandardScaler

from npcausal._typing import Learner
from npcausal.learners import kernel, linear, splines


def r_learner(name: str, classify: bool) -> Learner:
    """Return the scikit-learn estimator that plays the part of a name such as "SL.ranger"."""

    def either(module: object, stem: str, **params: object) -> Learner:
        return getattr(module, stem + ("Classifier" if classify else "Regressor"))(**params)

    def scaled(*steps: Learner) -> Learner:
        return make_pipeline(StandardScaler(), *steps)

    def glm() -> Learner:
        if not classify:
            return linear_model.LinearRegression()
        # This penalty moves no digit that matters, but keeps collinear columns solvable.
        return linear_model.LogisticRegression(alpha=1e-7, solver="newton-cholesky", tol=1e-9)

    def lasso() -> Learner:
        if not classify:
            return linear_model.LassoCV(alphas=30, tol=1e-3, max_iter=10_000)
        model = linear_model.LogisticRegression(l1_ratio=1, tol=1e-3)
        return GridSearchCV(model, {"alpha": [100, 10, 1]}, scoring="neg_log_loss", cv=3)

    def network() -> Learner:
        settings = {"solver": "lbfgs", "alpha": 1.0, "tol": 3e-3, "max_iter": 2000}
        model = either(neural_network, "MLP", hidden_layer_sizes=4, activation="tanh", **settings)
        return (
            model if classify else TransformedTargetRegressor(model, transformer=StandardScaler())
        )

    products = PolynomialFeatures(interaction_only=True, include_bias=False)
    counterparts: dict[tuple[str, ...], Callable[[], Learner]] = {
        ("SL.mean",): lambda: either(dummy, "Dummy"),
        ("SL.glm", "SL.speedglm"): lambda: scaled(glm()),
        ("SL.lm",): lambda: scaled(linear_model.LinearRegression()),
        ("SL.glm.interaction",): lambda: scaled(products, glm()),
        ("SL.bayesglm", "SL.ridge"): lambda: either(linear, "RidgeGLM"),
        ("SL.glmnet",): lambda: scaled(lasso()),
        ("SL.gam",): lambda: scaled(SplineTransformer(n_knots=4), either(linear, "RidgeGLM")),
        ("SL.earth", "SL.polymars"): lambda: either(splines, "AdaptiveSpline"),
        ("SL.ksvm", "SL.svm"): lambda: either(kernel, "Kernel"),
        ("SL.rpart",): lambda: either(tree, "DecisionTree", min_samples_leaf=20, max_depth=5),
        ("SL.ranger", "SL.randomForest"): lambda: either(
            ensemble, "RandomForest", min_samples_leaf=5, max_features=1 / 3
        ),
        ("SL.gbm", "SL.xgboost"): lambda: either(
            ensemble, "HistGradientBoosting", learning_rate=0.05, max_leaf_nodes=8
        ),
        ("SL.knn",): lambda: scaled(either(neighbors, "KNeighbors", n_neighbors=10)),
        ("SL.nnet",): lambda: scaled(network()),
    }
    by_name = {alias: build for aliases, build in counterparts.items() for alias in aliases}
    if name not in by_name:
        raise ValueError(
            f"sl_lib has the unknown name {name!r}. Pass an estimator, or one of: "
            f"{', '.join(by_name)}."
        )
    return by_name[name]()
