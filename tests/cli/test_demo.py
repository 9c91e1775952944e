import re
import shlex
import shutil

from typer.testing import CliRunner

from nearcase.cli.main import app
from nearcase.cli.serving.demo import open_demo_site, prepare_demo
from nearcase.settings import Settings
from tests.support.service import Client, Service, answered


def test_the_demo_site_gets_its_made_up_patients_once(
    sqlite_url, heart_bundle, checkup_bundle, liver_bundle, framingham_bundle
):
    with Service(sqlite_url, heart_bundle, checkup_bundle, liver_bundle, framingham_bundle) as service:
        api = Client(service.http, open_demo_site(Settings(database=sqlite_url)))
        for model in ("heart", "checkup", "liver", "framingham"):
            patients = answered(api.get(f"/v1/models/{model}/worklist"))["items"]
            assert len(patients) >= 3
            assert all(patient["patient_id"].startswith("made-up-") for patient in patients)
            assert any(patient["direction"] == "rising" and patient["alert"] for patient in patients)
        assert api.delete("/v1/patients/made-up-01").status_code == 204
        left = service.count("scores")
        open_demo_site(Settings(database=sqlite_url))
        assert service.count("scores") == left


def test_the_welcome_has_a_command_that_makes_a_key_for_the_demos_database(
    tmp_path, heart_bundle, framingham_bundle, monkeypatch
):
    url = f"sqlite:///{tmp_path}/Application Support.db"
    monkeypatch.setattr("nearcase.cli.serving.demo.DEMO_MODELS", ())
    with Service(url, heart_bundle, framingham_bundle) as service:
        welcome = prepare_demo(Settings(database=url), "http://127.0.0.1:8000")
        program, *arguments = shlex.split(re.search("More keys: (.*)", welcome)[1])
        assert shutil.which(program)
        key = re.search(r"nc_\w+", CliRunner().invoke(app, arguments).stdout)[0]
        assert Client(service.http, key).score()["model"]["name"] == "heart"
