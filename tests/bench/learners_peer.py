"""One of the peers' learners, test-then-train on a CSV file whose last column is the label.

It is River's, or scikit-learn's where River has none. It prints its accuracy, or nothing if it has none.
"""

import csv
import sys
from collections.abc import Callable, Iterator
from typing import Any

Row = dict[str, float]
# Predicts a row, learns it, and returns the prediction.
Step = Callable[[Any, Any], object]


def supervised(model: Any) -> Step:  # noqa: ANN401
    def step(row: Row, label: bool) -> object:
        answer = model.predict_one(row)
        model.learn_one(row, label)
        return answer

    return step


def unsupervised(model: Any, method: str) -> Step:  # noqa: ANN401
    ask = getattr(model, method)

    def step(row: Row, _: bool) -> None:
        ask(row)
        model.learn_one(row)

    return step


def network(restores: bool) -> Step:
    from sklearn.neural_network import MLPClassifier, MLPRegressor  # type: ignore[import-untyped]

    model = MLPRegressor(hidden_layer_sizes=(16,)) if restores else MLPClassifier(hidden_layer_sizes=(64, 32))

    def step(row: Row, label: bool) -> object:
        values = [list(row.values())]
        answer = model.predict(values)[0] if hasattr(model, "coefs_") else None
        if restores:
            model.partial_fit(values, values)
            return None
        model.partial_fit(values, [label], classes=[False, True])
        return answer

    return step


def river(name: str) -> Step:
    from river import (
        anomaly,
        cluster,
        ensemble,
        feature_extraction,
        forest,
        linear_model,
        naive_bayes,
        neighbors,
        optim,
        preprocessing,
        tree,
    )

    def knn() -> Any:  # noqa: ANN401
        return neighbors.KNNClassifier(5, engine=neighbors.LazySearch(window_size=1000))

    def voters() -> Any:  # noqa: ANN401
        linear = preprocessing.StandardScaler() | linear_model.LogisticRegression()
        members: list[Any] = [linear, forest.ARFClassifier(seed=1), knn(), naive_bayes.GaussianNB()]
        return ensemble.VotingClassifier(members)

    def svm() -> Any:  # noqa: ANN401
        # It makes this many features for each of the ten columns.
        kernel = feature_extraction.RBFSampler(n_components=26, seed=1)
        return kernel | linear_model.LogisticRegression(loss=optim.losses.Hinge())

    steps: dict[str, Callable[[], Step]] = {
        "tree": lambda: supervised(tree.HoeffdingTreeClassifier()),
        "forest": lambda: supervised(forest.ARFClassifier(n_models=10, seed=1)),
        "knn": lambda: supervised(knn()),
        "bayes": lambda: supervised(naive_bayes.GaussianNB()),
        "svm": lambda: supervised(svm()),
        "rule": lambda: supervised(tree.HoeffdingTreeClassifier(max_depth=1, leaf_prediction="mc")),
        "auto": lambda: supervised(voters()),
        "kmeans": lambda: unsupervised(cluster.KMeans(n_clusters=5, seed=1), "predict_one"),
        "pca": lambda: unsupervised(preprocessing.SVD(n_components=2), "transform_one"),
        "half-space": lambda: unsupervised(anomaly.HalfSpaceTrees(10, 8, 250, seed=1), "score_one"),
    }
    return steps[name]()


def self_training() -> Step:
    from river import feature_extraction, naive_bayes

    words, model = feature_extraction.BagOfWords(), naive_bayes.MultinomialNB()

    def step(text: Any, label: str) -> None:  # noqa: ANN401
        counts = words.transform_one(text)
        chances = model.predict_proba_one(counts)
        guess = max(chances, key=lambda name: chances[name], default="")
        if label or chances.get(guess, 0) >= 0.8:
            model.learn_one(counts, label or guess)

    return step


def examples(path: str, is_text: bool) -> Iterator[tuple[object, object]]:
    with open(path, newline="") as file:
        rows = csv.reader(file)
        names = next(rows)[:-1]
        for *cells, label in rows:
            if is_text:
                yield " ".join(cells), label
            else:
                yield dict(zip(names, map(float, cells), strict=True)), label == "1"


def main() -> None:
    name, path = sys.argv[1:]
    is_text = name == "self-training"
    step = self_training() if is_text else network(name != "mlp") if name in ("mlp", "autoencoder") else river(name)
    right = events = 0
    for row, label in examples(path, is_text):
        right += step(row, label) == label
        events += 1
    print(right / events if right else "")


if __name__ == "__main__":
    main()
