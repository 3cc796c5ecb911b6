"""Real Superset, from its own environment, and its REST interface."""

import os
import secrets
import socket
import subprocess
from pathlib import Path

import httpx

PROGRAMS = Path(__file__).parents[2] / ".bench/superset/bin"
USER = "ana"


class Superset:
    def __init__(self, home):
        self.password = secrets.token_urlsafe()
        self._log = (home / "superset.log").open("a")
        self._environment = os.environ | {
            "FLASK_APP": "superset",
            "SUPERSET_HOME": str(home),
            "SUPERSET_SECRET_KEY": secrets.token_urlsafe(42),
            "SUPERSET_CONFIG_PATH": str(Path(__file__).with_name("superset_config.py")),
        }
        self._set_up()
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
            options = ["--bind", f"fd://{listener.fileno()}", "--threads", "6", "--timeout", "300"]
            self._process = self._start(
                "gunicorn", *options, "superset.app:create_app()", pass_fds=[listener.fileno()]
            )
        self._client = httpx.Client(base_url=f"{self.url}/api/v1/", timeout=180)

    def _start(self, program, *arguments, **options):
        command = [PROGRAMS / program, *arguments]
        return subprocess.Popen(
            command, env=self._environment, stdout=self._log, stderr=self._log, **options
        )

    def _set_up(self):
        admin = f"--username {USER} --firstname Ana --lastname Analyst --email ana@example.org"
        for step in ("db upgrade", f"fab create-admin {admin} --password={self.password}", "init"):
            assert self._start("superset", *step.split()).wait() == 0, f"see {self._log.name}"

    def log_in(self):
        login = {"username": USER, "password": self.password, "provider": "db"}
        token = self.call("POST", "security/login", **login)["access_token"]
        self._client.headers["Authorization"] = f"Bearer {token}"

    def send(self, method, path, **body):
        return self._client.request(method, path, json=body or None)

    def call(self, method, path, **body):
        reply = self.send(method, path, **body)
        assert reply.is_success, f"{path}: {reply.text}"
        return reply.json()

    def close(self):
        self._client.close()
        self._process.terminate()
        self._process.wait()
        self._log.close()
