"""What `serve --demo` sets up: the models, a key, and made-up patients for the console to show."""

import csv
import json
import shlex
import shutil
import sysconfig
import tomllib
from collections import Counter
from datetime import date, datetime, timedelta

from nearcase.bundled import MODELS
from nearcase.cli.database import operate
from nearcase.cli.terminal import progress_bar
from nearcase.domain.access import Role
from nearcase.domain.results.entries import ResultRow, RowReader
from nearcase.features.access.authentication import ApiKey, authenticate
from nearcase.features.access.keys import add_key
from nearcase.features.results.receiving import receive
from nearcase.features.results.watching import set_watch
from nearcase.features.scores.single import score_case
from nearcase.features.sites.settings import add_site
from nearcase.features.versions import registry
from nearcase.runtime.context import Context
from nearcase.settings import Settings, data_folder
from nearcase.training.demo import DEMO_MODELS, demo_bundle

SITE, _WATCHED = "demo", "framingham"
_CASE = {"age": 61, "sex": "male", "chest_pain": "asymptomatic", "max_heart_rate": 120, "exercise_angina": 1}


def demo_database() -> str:
    return f"sqlite:///{data_folder() / 'demo' / 'demo.db'}"


def prepare_demo(settings: Settings, url: str) -> str:
    """The welcome to print, after training and registering the models. Each start makes a new key."""
    for name in DEMO_MODELS:
        with progress_bar(f"Training {name}") as progress:
            bundle = demo_bundle(name, data_folder() / "demo", progress)
        operate(settings.database, registry.register, bundle, activate_if_new=True, confirm=True)
    key = open_demo_site(settings)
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


def open_demo_site(settings: Settings) -> str:
    """A new key. Only a new site gets the made-up patients, so a restart undoes nothing that a user did."""
    is_new = operate(settings.database, add_site, SITE)
    key = operate(settings.database, add_key, Role.STEWARD, SITE, label="demo")
    if is_new:
        operate(settings.database, _add_demo_patients, key)
    return key


async def _add_demo_patients(operator: Context, key: str) -> None:
    context = await authenticate(operator.runtime, ApiKey(key))
    today = datetime.now(context.runtime.settings.time_zone).date()
    for model in DEMO_MODELS:
        for patient_id, visits in tomllib.loads((MODELS / model / "patients.toml").read_text()).items():
            features: dict[str, object] = {}
            for days_ago, changes in visits.items():
                features, day = features | changes, today - timedelta(int(days_ago))
                await score_case(context, model, features, patient_id, str(day), explain=True)
    await _add_demo_feed(context, today)


async def _add_demo_feed(context: Context, today: date) -> None:
    """Sends a message for each day of the made-up results, the earliest first."""
    await set_watch(context, _WATCHED, "on")
    days: dict[int, list[ResultRow]] = {}
    for row in csv.DictReader((MODELS / _WATCHED / "results.csv").read_text().splitlines()):
        days_ago = int(row.pop("days_ago"))
        days.setdefault(days_ago, []).append(ResultRow(observed_at=str(today - timedelta(days_ago)), **row))
    reader = RowReader(context.runtime.settings.time_zone, context.limits)
    for days_ago in sorted(days, reverse=True):
        await receive(context, [reader.read_all(enumerate(days[days_ago]))[0]], Counter(), size=0)
