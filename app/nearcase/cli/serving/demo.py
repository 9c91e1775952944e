"""What `serve --demo` sets up: two models, a key, and made-up patients for the console to show."""

import asyncio
import json
from collections.abc import Iterator, Mapping
from contextlib import closing
from datetime import date, datetime, timedelta

from nearcase.cli.terminal import progress_bar
from nearcase.domain.access import Role
from nearcase.services.auth import keys
from nearcase.services.auth.authentication import ApiKey, authenticate
from nearcase.services.models import registry
from nearcase.services.runtime.process import Runtime
from nearcase.services.scoring.single import score_case
from nearcase.settings import Settings, data_folder
from nearcase.store.engine.database import Database
from nearcase.training.demo import DEMO_MODELS, demo_bundle

SITE = "demo"
_CASE = {"age": 61, "sex": "male", "chest_pain": "asymptomatic", "max_heart_rate": 120, "exercise_angina": 1}

Features = Mapping[str, object]
# By the number of days ago, oldest first. A visit keeps each value of the one before that it does not name.
Visits = Mapping[int, Features]


def demo_database() -> str:
    return f"sqlite:///{data_folder() / 'demo' / 'demo.db'}"


def prepare_demo(database: Database, settings: Settings, url: str) -> str:
    """The welcome to print, after training and registering the models. Each start makes a new key."""
    for name in DEMO_MODELS:
        with progress_bar(f"Training {name}") as progress:
            bundle = demo_bundle(name, data_folder() / "demo", progress)
        registry.register(database, bundle, activate_if_new=True)
    key = open_demo_site(database, settings)
    body = json.dumps({"patient_id": "000123", "features": _CASE})
    return (
        "The demo models are not for patient care.\n\n"
        f"Key:      {key}\nConsole:  {url}/console/\nAPI docs: {url}/docs\n\n"
        f"curl {url}/v1/models/heart/scores -H 'Authorization: Bearer {key}' "
        f"-H 'Content-Type: application/json' -d '{body}'\n"
    )


def open_demo_site(database: Database, settings: Settings) -> str:
    """A new key. Only a new site gets the made-up patients, so a restart undoes nothing that a user did."""
    is_new = keys.add_site(database, SITE)
    key = keys.add_key(database, Role.STEWARD, SITE, label="demo")
    if is_new:
        asyncio.run(_add_demo_patients(settings, key))
    return key


def _mmol(value: float) -> Features:
    return {"value": value, "unit": "mmol/L"}


# fmt: off
_HEART: tuple[Visits, ...] = (
    {  # Rising.
        290: {"age": 58, "sex": "male", "chest_pain": "non_anginal", "resting_bp": 132, "cholesterol": 228,
              "high_fasting_sugar": 0, "resting_ecg": "normal", "max_heart_rate": 158, "exercise_angina": 0,
              "st_depression": 0.3, "st_slope": "upsloping"},
        195: {"resting_bp": 138, "max_heart_rate": 147, "st_depression": 0.6, "st_slope": "flat"},
        100: {"age": 59, "cholesterol": _mmol(6.4), "max_heart_rate": 138, "st_depression": 1.1},
        6: {"resting_bp": 146, "cholesterol": _mmol(6.7), "max_heart_rate": 122, "exercise_angina": 1,
            "st_depression": 1.9},
    },
    {  # High and steady.
        240: {"age": 66, "sex": "male", "chest_pain": "asymptomatic", "resting_bp": 150, "cholesterol": 268,
              "high_fasting_sugar": 1, "resting_ecg": "lv_hypertrophy", "max_heart_rate": 118,
              "exercise_angina": 1, "st_depression": 1.8, "st_slope": "flat", "vessels": 1,
              "thallium": "reversible_defect"},
        21: {"age": 67, "resting_bp": 146, "cholesterol": 255, "max_heart_rate": 116},
    },
    {  # Falling.
        320: {"age": 61, "sex": "female", "chest_pain": "asymptomatic", "resting_bp": 148, "cholesterol": 290,
              "resting_ecg": "normal", "max_heart_rate": 130, "exercise_angina": 1, "st_depression": 1.2},
        170: {"resting_bp": 138, "cholesterol": 246, "max_heart_rate": 138, "st_depression": 0.8},
        34: {"age": 62, "cholesterol": 221, "max_heart_rate": 146, "exercise_angina": 0},
    },
    {  # Low.
        200: {"age": 44, "sex": "female", "chest_pain": "atypical", "resting_bp": 118, "cholesterol": 205,
              "max_heart_rate": 172, "exercise_angina": 0, "st_depression": 0},
        12: {"resting_bp": 122, "max_heart_rate": 170},
    },
    {  # Seen once, and older than the model is used to.
        2: {"age": 91, "sex": "female", "chest_pain": "typical", "resting_bp": 160, "max_heart_rate": 110,
            "exercise_angina": 0, "st_depression": 1.0},
    },
)
_CHECKUP: tuple[Visits, ...] = (
    {  # Rising.
        340: {"age": 57, "sex": "female", "bmi": 30.4, "waist": 99, "systolic_bp": 132, "diastolic_bp": 80,
              "hba1c": 5.9, "total_cholesterol": 196, "hdl": 48, "smoking": "never"},
        180: {"bmi": 31.2, "waist": 102, "hba1c": 6.4, "hdl": 45},
        9: {"age": 58, "bmi": 32.0, "waist": 105, "hba1c": {"value": 52, "unit": "mmol/mol"}},
    },
    {  # High and steady.
        260: {"age": 68, "sex": "male", "bmi": 33.1, "waist": 116, "systolic_bp": 142, "diastolic_bp": 72,
              "hba1c": 8.2, "total_cholesterol": _mmol(4.1), "hdl": _mmol(1.0), "smoking": "former"},
        40: {"age": 69, "bmi": 32.8, "hba1c": 8.1},
    },
    {  # Low.
        15: {"age": 36, "sex": "male", "bmi": 24.2, "waist": 86, "systolic_bp": 118, "diastolic_bp": 74,
             "hba1c": 5.2, "smoking": "never"},
    },
)
# fmt: on


async def _add_demo_patients(settings: Settings, key: str) -> None:
    with closing(Runtime(settings)) as runtime:
        context = await authenticate(runtime, ApiKey(key))
        for model, patient_id, day, features in _visits(datetime.now(settings.time_zone).date()):
            await score_case(context, model, features, patient_id, str(day), explain=True)


def _visits(today: date) -> Iterator[tuple[str, str, date, Features]]:
    patients = [*(("heart", visits) for visits in _HEART), *(("checkup", visits) for visits in _CHECKUP)]
    for number, (model, visits) in enumerate(patients, 1):
        features: Features = {}
        for days_ago, changes in visits.items():
            features = {**features, **changes}
            yield model, f"made-up-{number:02}", today - timedelta(days=days_ago), features
