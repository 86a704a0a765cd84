"""Two classifiers compared on one simulated test set. Needs scikit-learn."""

import numpy as np
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, roc_auc_score
from sklearn.naive_bayes import GaussianNB

import fastboot as fb

X, y = make_classification(6000, n_informative=6, n_redundant=4, flip_y=0.1, random_state=0)
train, test = slice(1000), slice(1000, None)
labels = y[test]
logistic, bayes = (
    model.fit(X[train], y[train]).predict_proba(X[test])[:, 1]
    for model in (LogisticRegression(), GaussianNB())
)

statistics = {
    "AUC, logistic": lambda i: roc_auc_score(labels[i], logistic[i]),
    "AUC, naive Bayes": lambda i: roc_auc_score(labels[i], bayes[i]),
    "AUC, gap": lambda i: (
        roc_auc_score(labels[i], logistic[i]) - roc_auc_score(labels[i], bayes[i])
    ),
    "F1, gap": lambda i: (
        f1_score(labels[i], logistic[i] > 0.5) - f1_score(labels[i], bayes[i] > 0.5)
    ),
}
print(fb.bootstrap(np.arange(len(labels)), statistics, rng=1))
print("\nBoth models meet the same resamples, so a gap is known better than either score.")
print("Judge by the gap's interval, not by whether the two scores' intervals overlap.")
