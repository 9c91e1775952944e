"""What `serve --demo` sets up: the models, a key, and made-up patients for the console to show."""

import asyncio
import json
import shlex
import shutil
import sysconfig
import tomllib
from contextlib import closing
from datetime import datetime, timedelta

from nearcase.bundled import MODELS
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


def demo_database() -> str:
    return f"sqlite:///{data_folder() / 'demo' / 'demo.db'}"


def prepare_demo(database: Database, settings: Settings, url: str) -> str:
    """The welcome to print, after training and registering the models. Each start makes a new key."""
    for name in DEMO_MODELS:
        with progress_bar(f"Training {name}") as progress:
            bundle = demo_bundle(name, data_folder() / "demo", progress)
        registry.register(database, bundle, activate_if_new=True, confirm=True)
    key = open_demo_site(database, settings)
    body = json.dumps({"patient_id": "000123", "features": _CASE})
    return (
        "The demo models are not for patient care.\n\n"
        f"Key:       {key}\nConsole:   {url}/console/\nAPI docs:  {url}/docs\n"
        f"More keys: {_key_command(settings.database)}\n\n"
        f"curl {url}/v1/models/heart/scores -H 'Authorization: Bearer {key}' "
        f"-H 'Content-Type: application/json' -d '{body}'\n"
    )


def _key_command(database: str) -> str:
    """A line to paste into another terminal, where this environment's programs may not be on the PATH."""
    program = shutil.which("nearcase", path=sysconfig.get_path("scripts")) or "nearcase"
    # A server's URL can hold a password, and the welcome goes to logs.
    url = database if database.startswith("sqlite") else "URL"
    return shlex.join([program, "keys", "add", "--role", "scorer", "--site", SITE, "--database", url])


def open_demo_site(database: Database, settings: Settings) -> str:
    """A new key. Only a new site gets the made-up patients, so a restart undoes nothing that a user did."""
    is_new = keys.add_site(database, SITE)
    key = keys.add_key(database, Role.STEWARD, SITE, label="demo")
    if is_new:
        asyncio.run(_add_demo_patients(settings, key))
    return key


async def _add_demo_patients(settings: Settings, key: str) -> None:
    with closing(Runtime(settings)) as runtime:
        context = await authenticate(runtime, ApiKey(key))
        today = datetime.now(settings.time_zone).date()
        for model in DEMO_MODELS:
            for patient_id, visits in tomllib.loads((MODELS / model / "patients.toml").read_text()).items():
                features: dict[str, object] = {}
                for days_ago, changes in visits.items():
                    features, day = features | changes, today - timedelta(int(days_ago))
                    await score_case(context, model, features, patient_id, str(day), explain=True)
