"""scikit-learn's logistic regression, as an oracle."""

from sklearn.linear_model import LogisticRegression


def logistic(inverse_penalty):
    """Its releases name the penalty differently. Weighting every row by its inverse works in all."""
    return LogisticRegression(class_weight=dict.fromkeys((0, 1), inverse_penalty), tol=1e-10, max_iter=1000)
