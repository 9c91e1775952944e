"""Logistic regression in BentoML. It runs in BentoML's own environment."""

import bentoml
import joblib


@bentoml.service(workers=1, logging={"access": {"enabled": False}}, metrics={"enabled": False})
class Logistic:
    def __init__(self) -> None:
        self.model = joblib.load("logistic.joblib")

    @bentoml.api
    def predict(self, features: list[float]) -> float:
        return float(self.model.predict_proba([features])[0, 1])
