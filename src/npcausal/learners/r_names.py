"""Counterparts of the learners that R's SuperLearner knows by name."""

from npcausal._typing import Learner


def r_learner(name: str, classify: bool) -> Learner:
    """Return the scikit-learn estimator that plays the part of a name such as "SL.ranger"."""
    # Imported here because most calls never need these slow-loading modules.
    from sklearn import dummy, ensemble, linear_model, neighbors, neural_network, tree
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import PolynomialFeatures, SplineTransformer, StandardScaler

    from npcausal.learners.ensemble import default_members

    own = dict(default_members(classify))

    def either(module: object, stem: str, **params: object) -> Learner:
        return getattr(module, stem + ("Classifier" if classify else "Regressor"))(**params)

    def scaled(*steps: Learner) -> Learner:
        return make_pipeline(StandardScaler(), *steps)

    def glm() -> Learner:
        if classify:
            return linear_model.LogisticRegression(C=1e12, solver="newton-cholesky", tol=1e-10)
        return linear_model.LinearRegression()

    def lasso() -> Learner:
        if not classify:
            return linear_model.LassoCV()
        from sklearn.model_selection import GridSearchCV

        model = linear_model.LogisticRegression(l1_ratio=1, solver="saga", tol=1e-3, max_iter=500)
        return GridSearchCV(model, {"C": [0.01, 0.1, 1]}, scoring="neg_log_loss", cv=3)

    forest = either(ensemble, "RandomForest", min_samples_leaf=5, max_features=1 / 3)
    boosting = either(ensemble, "HistGradientBoosting", learning_rate=0.05, max_leaf_nodes=8)
    counterparts = {
        "SL.mean": either(dummy, "Dummy"),
        "SL.glm": scaled(glm()),
        "SL.lm": scaled(linear_model.LinearRegression()),
        "SL.speedglm": scaled(glm()),
        "SL.glm.interaction": scaled(
            PolynomialFeatures(interaction_only=True, include_bias=False), glm()
        ),
        "SL.bayesglm": own["ridge"],
        "SL.ridge": own["ridge"],
        "SL.glmnet": scaled(lasso()),
        "SL.gam": make_pipeline(SplineTransformer(n_knots=4), own["ridge"]),
        "SL.earth": own.get("splines"),
        "SL.polymars": own.get("splines"),
        "SL.ksvm": own.get("kernel"),
        "SL.svm": own.get("kernel"),
        "SL.rpart": either(tree, "DecisionTree", min_samples_leaf=20, max_depth=5),
        "SL.ranger": forest,
        "SL.randomForest": forest,
        "SL.gbm": boosting,
        "SL.xgboost": boosting,
        "SL.knn": scaled(either(neighbors, "KNeighbors", n_neighbors=10)),
        "SL.nnet": scaled(either(neural_network, "MLP", hidden_layer_sizes=(8,), solver="lbfgs")),
    }
    if name not in counterparts:
        raise ValueError(
            f"sl_lib has the unknown name {name!r}. Pass an estimator, or one of: "
            f"{', '.join(counterparts)}."
        )
    return counterparts[name]
