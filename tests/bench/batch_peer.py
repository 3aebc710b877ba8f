"""What `eddy eval FILE --split time:3` does, in scikit-learn at its defaults. Prints the mean test score."""

import importlib
import statistics
import sys

import pandas as pd
from sklearn.compose import make_column_transformer  # type: ignore[import-untyped]
from sklearn.preprocessing import OneHotEncoder, StandardScaler  # type: ignore[import-untyped]

FOLDS = 3
MODELS = {
    "linear": ("linear_model", "LogisticRegression", "LinearRegression"),
    "tree": ("tree", "DecisionTreeClassifier", "DecisionTreeRegressor"),
    "forest": ("ensemble", "RandomForestClassifier", "RandomForestRegressor"),
    "svm": ("svm", "SVC", "SVR"),
    "knn": ("neighbors", "KNeighborsClassifier", "KNeighborsRegressor"),
    "mlp": ("neural_network", "MLPClassifier", "MLPRegressor"),
}


def main() -> None:
    path, target, task, learner = sys.argv[1:]
    module, classifier, regressor = MODELS[learner]
    make = getattr(importlib.import_module(f"sklearn.{module}"), classifier if task == "classify" else regressor)
    table, scores = pd.read_csv(path), []
    labels = table.pop(target)
    if task == "regress":
        labels = (labels - labels.mean()) / labels.std()
    numbers = list(table.select_dtypes("number"))
    words = [name for name in table if name not in numbers]
    for fold in range(1, FOLDS + 1):
        start, end = (part * len(table) // (FOLDS + 1) for part in (fold, fold + 1))
        steps = (StandardScaler(), numbers), (OneHotEncoder(handle_unknown="ignore"), words)
        columns = make_column_transformer(*steps, sparse_threshold=0)
        train = columns.fit_transform(table[:start])
        model = make().fit(train, labels[:start])
        model.score(train, labels[:start])
        scores.append(model.score(columns.transform(table[start:end]), labels[start:end]))
    print(statistics.mean(scores))


if __name__ == "__main__":
    main()
