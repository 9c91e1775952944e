"""Fits the peers' models in a peer's own environment, since a pickle suits one scikit-learn only."""

import joblib
import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression

table = np.load("table.npy")
for name, model in {
    "logistic": LogisticRegression(),
    "forest": RandomForestClassifier(random_state=0),
}.items():
    joblib.dump(model.fit(table[:, :-1], table[:, -1]), f"{name}.joblib")
