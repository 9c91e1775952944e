import subprocess
import sys
from pathlib import Path

from tests.support.bundles import swiss_rows
from tests.support.service import MILD, SEVERE, Service, answered

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"


def test_generated_requests_cause_no_failure_and_every_answer_fits_the_schema(
    sqlite_url, heart_bundle, checkup_bundle, tmp_path
):
    with Service(sqlite_url, heart_bundle, checkup_bundle) as service:
        steward = service.client("steward")
        answered(steward.upload(swiss_rows()[:40]), 201)
        steward.score(MILD, "known", "2025-01-01")
        steward.score(MILD, "spare")
        score_id = steward.score(SEVERE, "known")["id"]
        # Without these, nearly every generated path would be a 404.
        (tmp_path / "schemathesis.toml").write_text(
            f'[parameters]\n"path.model" = "heart"\n"path.score_id" = "{score_id}"\n'
            '[[operations]]\ninclude-path-regex = "^/v1/models/.*/patients/"\n'
            'parameters = { "path.patient_id" = "known" }\n'
            '[[operations]]\ninclude-path-regex = "^/v1/patients/"\n'
            'parameters = { "path.patient_id" = "spare" }\n'
        )
        result = subprocess.run(
            [
                *(
                    Path(sys.executable).with_name("schemathesis"),
                    "run",
                    str(service.http.base_url.join("/openapi.json")),
                ),
                *("--header", f"Authorization: Bearer {steward.key}", "--checks", CHECKS),
                *(
                    "--seed",
                    "1",
                    "--max-examples",
                    "12",
                    "--phases",
                    "examples,fuzzing",
                    "--generation-database",
                    "none",
                ),
                *("--suppress-health-check", "all"),
            ],
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )
        assert result.returncode == 0, result.stdout + result.stderr
        actions = [entry["action"] for entry in answered(steward.get("/v1/audit?limit=1000"))["items"]]
        assert actions.count("score") > 3
        assert {"read_trend", "read_receipt", "read_quality", "read_worklist"} <= set(actions)
