import pytest
from oracles import documents
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

from dimred_gpu import PCA, FeatureSelector, PCRegression, PLSRegression

# Null directions are arbitrary, so weights equal repeats only below the rank; and best splits cannot be streamed.
ESTIMATORS = [
    PCA(2),
    PCA(2, standardize=True, whiten=True),
    PCRegression(),
    PCRegression(2),
    PLSRegression(),
    PLSRegression(2),
    FeatureSelector(threshold=0.5),
    FeatureSelector("f_classif"),
    FeatureSelector("f_regression"),
]


@estimator_checks.parametrize_with_checks(ESTIMATORS)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", [PCA(), FeatureSelector(threshold=0.5)], ids=repr)
@pytest.mark.parametrize(
    "check",
    [
        "check_get_feature_names_out_error",
        "check_transformer_get_feature_names_out",
        "check_transformer_get_feature_names_out_pandas",
        "check_set_output_transform",
        "check_set_output_transform_pandas",
        "check_set_output_transform_polars",
    ],
)
@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
def test_checks_for_names(estimator, check):
    getattr(estimator_checks, check)(type(estimator).__name__, estimator)


def test_in_a_grid_search():
    X, y = documents(300, 200)
    pipeline = make_pipeline(FeatureSelector(), PCA(), LogisticRegression())
    search = GridSearchCV(pipeline, {"featureselector__k": [40], "pca__n_components": [1, 6]}, cv=3).fit(X, y)
    assert search.best_params_["pca__n_components"] == 6
    assert search.best_score_ > 0.5  # chance is a quarter
