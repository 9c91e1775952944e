"""Starts the servers in peers/ and the generic model servers, each on loopback."""

import json
import os
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
import numpy as np
import pandas as pd
from platformdirs import user_cache_path

from benchmarks.serving.load import Target
from nearcase.bundled import MODELS
from tests.support.live import eventually

EMPTY = "empty FastAPI route"
_PEERS = Path(__file__).parent / "peers"
_PACKAGES = {
    "mlserver": ["mlserver==1.7.1", "mlserver-sklearn==1.7.1", "uvloop==0.21.0"],
    "bentoml": ["bentoml==1.4.40", "scikit-learn"],
}
_BATCHING = {"max_batch_size": 32, "max_batch_time": 0.005}


@contextmanager
def rivals(only_empty: bool = False) -> Iterator[dict[str, Target]]:
    with TemporaryDirectory() as name, ExitStack() as stack:
        folder = Path(name)
        rows = _write_table(folder)
        started = {EMPTY: _fastapi(folder, "empty", None)}
        if not only_empty:
            cases = [{"patient_id": str(number), "features": row} for number, row in enumerate(rows)]
            started |= {
                "plain FastAPI, GRNN and ORM": _fastapi(folder, "plain", cases),
                "MLServer, logistic": _mlserver(folder, "logistic", {}, rows),
                "MLServer, logistic, batching": _mlserver(folder, "logistic", _BATCHING, rows),
                "MLServer, forest, batching": _mlserver(folder, "forest", _BATCHING, rows),
                "BentoML, logistic": _bentoml(folder, rows),
            }
        yield {label: stack.enter_context(server) for label, server in started.items()}


def _write_table(folder: Path) -> list[list[float]]:
    """Peers get their rows as ready numbers, so they skip the reading and checking that nearcase does."""
    table = pd.read_csv(MODELS / "heart" / "data.csv")
    columns = pd.get_dummies(table.drop(columns=["outcome", "site"])).astype(float)
    rows = ((columns - columns.mean()) / columns.std()).fillna(0).round(3).to_numpy()
    np.save(folder / "table.npy", np.column_stack([rows, table["outcome"]]))
    return rows.tolist()


@contextmanager
def _fastapi(folder: Path, module: str, bodies: list[object] | None) -> Iterator[Target]:
    port = _free_port()
    command = [sys.executable, "-m", "uvicorn", f"{module}:app", f"--port={port}", "--no-access-log"]
    yield from _running(command, folder, Target(f"http://127.0.0.1:{port}/", bodies))


@contextmanager
def _mlserver(
    folder: Path, model: str, batching: dict[str, float], rows: list[list[float]]
) -> Iterator[Target]:
    programs, port = _environment("mlserver", folder), _free_port()
    (home := folder / str(port)).mkdir()
    server = {"host": "127.0.0.1", "http_port": port, "grpc_port": _free_port(), "parallel_workers": 0}
    server |= {"debug": False, "metrics_endpoint": None, "gzip_enabled": False}
    (home / "settings.json").write_text(json.dumps(server))
    settings = {"name": model, "implementation": "mlserver_sklearn.SKLearnModel", **batching}
    settings["parameters"] = {
        "uri": str(folder / f"{model}.joblib"),
        "extra": {"predict_fn": "predict_proba"},
    }
    (home / "model-settings.json").write_text(json.dumps(settings))
    bodies = [
        {"inputs": [{"name": "x", "shape": [1, len(row)], "datatype": "FP64", "data": row}]} for row in rows
    ]
    target = Target(f"http://127.0.0.1:{port}/v2/models/{model}/infer", bodies)
    yield from _running([programs / "mlserver", "start", "."], home, target)


@contextmanager
def _bentoml(folder: Path, rows: list[list[float]]) -> Iterator[Target]:
    programs, port = _environment("bentoml", folder), _free_port()
    (folder / "bento.py").write_text((_PEERS / "bento.py").read_text())
    command = [programs / "bentoml", "serve", "bento:Logistic", "--host=127.0.0.1", f"--port={port}"]
    target = Target(f"http://127.0.0.1:{port}/predict", [{"features": row} for row in rows])
    yield from _running(command, folder, target)


def _environment(peer: str, folder: Path) -> Path:
    """Installs the peer apart from nearcase, fits its models in `folder`, and returns its programs."""
    home = user_cache_path("nearcase") / "peers" / peer
    subprocess.run(
        ["uv", "venv", "--quiet", "--allow-existing", "--python=3.11", home], check=True, cwd=folder
    )
    subprocess.run(
        ["uv", "pip", "install", "--quiet", "--python", home, *_PACKAGES[peer]], check=True, cwd=folder
    )
    subprocess.run([home / "bin" / "python", _PEERS / "fit.py"], check=True, cwd=folder)
    return home / "bin"


def _running(command: list[object], folder: Path, target: Target) -> Iterator[Target]:
    def answers() -> bool:
        assert process.poll() is None, (folder / "log").read_text()
        with suppress(httpx.TransportError):
            method, body = ("POST", target.bodies[0]) if target.bodies else ("GET", None)
            return httpx.request(method, target.url, json=body, trust_env=False).is_success
        return False

    environment = os.environ | {
        "PYTHONPATH": str(_PEERS),
        "OMP_NUM_THREADS": "1",
        "BENTOML_DO_NOT_TRACK": "true",
    }
    with (folder / "log").open("a") as log:
        process = subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log)
    try:
        eventually(answers)
        yield target
    finally:
        # BentoML's workers leave its process group, so it has to stop them itself.
        process.terminate()
        process.wait()


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]
