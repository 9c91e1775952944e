from nearcase.estimators.examples import Examples
from nearcase.estimators.members import Calibrated, calibrated_grnn


def blend(examples: Examples) -> tuple[Calibrated, dict[str, float]]:
    return calibrated_grnn(examples), {"GRNN": 1.0}
