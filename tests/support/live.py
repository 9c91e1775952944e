"""`nearcase` as a real process, listening on loopback."""

import os
import re
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import httpx

from tests.support.service import Client

NEARCASE = str(Path(sys.executable).with_name("nearcase"))
# PYTHONWARNINGS cannot name a library's own class, so another process only prints such a warning.
DEPRECATION = re.compile(r"(Deprecation|Future)Warning")


def nearcase(*arguments, check=True):
    result = subprocess.run([NEARCASE, *map(str, arguments)], capture_output=True, text=True, timeout=120)
    assert not check or result.returncode == 0, result.stderr
    assert not DEPRECATION.search(result.stderr), result.stderr
    return result


def eventually(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.05)
    return result


class LiveServer:
    """Starts at once, on a free port; `with` waits until it is ready."""

    def __init__(self, folder, *arguments, env=None, verify=True):
        self._out, self._log, self._verify = folder / f"{id(self)}.out", folder / f"{id(self)}.log", verify
        with self._out.open("w") as out, self._log.open("w") as log:
            self.process = subprocess.Popen(
                [NEARCASE, "serve", "--port", "0", *map(str, arguments)],
                stdout=out,
                stderr=log,
                env=os.environ | (env or {}),
                start_new_session=True,
            )

    def __enter__(self):
        try:
            self.url = eventually(self._address)
            self.http = httpx.Client(base_url=self.url, timeout=90, verify=self._verify, trust_env=False)
            assert eventually(self._health) == 200
        except BaseException:
            self.kill()
            raise
        return self

    def __exit__(self, *error):
        self.http.close()
        self.process.terminate()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(30)
        self.kill()
        assert not DEPRECATION.search(self.log), self.log

    def kill(self):
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def client(self, key):
        return Client(self.http, key)

    @property
    def output(self):
        return self._out.read_text()

    @property
    def log(self):
        return self._log.read_text()

    def _health(self):
        """Several workers refuse connections until the first of them has started."""
        assert self.process.poll() is None, self.log
        with suppress(httpx.ConnectError):
            return self.http.get("/healthz").status_code

    def _address(self):
        assert self.process.poll() is None, self.log
        found = re.search(r" at (https?://\S+)\n", self.output)
        return found and found[1]
