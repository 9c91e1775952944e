"""What `serve --demo` sets up."""

import asyncio
import json

from nearcase.cli.serving.demo_patients import add_demo_patients
from nearcase.cli.terminal import progress_bar
from nearcase.domain.access import Role
from nearcase.services.auth import keys
from nearcase.services.models import registry
from nearcase.settings import Settings, data_folder
from nearcase.store.engine.database import Database
from nearcase.training.demo import DEMO_MODELS, demo_bundle

SITE = "demo"
_CASE = {"age": 61, "sex": "male", "chest_pain": "asymptomatic", "max_heart_rate": 120, "exercise_angina": 1}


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
        asyncio.run(add_demo_patients(settings, key))
    return key
