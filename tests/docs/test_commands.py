"""Each page's shell blocks run as they are written, in order, in one shell.

The shell has a network and processes of its own. So the manual's default ports are free, no
command reaches anything that the page did not start, and nothing outlives the page.
"""

import os
import re
import shlex
import shutil
import subprocess

import pytest

from tests.docs.pages import PAGES, ROOT, commands_of
from tests.docs.scenes import SCENES, Scene
from tests.support.gateways import EPSILEDGER
from tests.wire.clients import require

ISOLATED = ["unshare", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]

# A block is run unless one of these says why not. Its commands and files are still looked up.
EXEMPTIONS = {
    "It needs an engine or a cluster": r"(?m)^(docker|kubectl|helm) ",
    "It installs packages": r"(?m)^pip install ",
    "It runs the tests, or a benchmark": r"(?m)^(make|pytest|\S*python -m (tests|benchmarks))\b",
    "It needs another host": r"[/@][\w.]+\.example\b",
    "tests/jobs/test_examples.py runs it": r"\A(epsiledger job try examples/.*\n)+\Z",
}
# These do not end, so a reader goes on in another terminal. With the port that shows them ready.
SERVERS = {r"\bepsiledger serve ": 8470, r"^prometheus ": 9090}
AGENT = "epsiledger party"  # nor does this, which has no port

PRELUDE = """\
set -eo pipefail
ip link set lo up
printed() { cat "$(grep -lF -- "$1" "$STEPS"/*.command | tail -n 1 | sed s/command$/out/)"; }
until_listening() {
  until (: </dev/tcp/127.0.0.1/"$1") 2>/dev/null; do kill -0 $!; sleep 0.1; done
}
"""


def commands_to_run(page):
    scene = SCENES.get(str(page), Scene())
    return [
        command
        for block in page.shell_blocks
        if not any(re.search(pattern, scene.filled_in(block)) for pattern in EXEMPTIONS.values())
        for command in commands_of(block)
    ]


def script_for(command, scene, output):
    lines = [step for part, step in scene.before.items() if part in command]
    command = scene.filled_in(command)
    step = f"{{ {command}\n}} >{output}.out 2>{output}.err <<<{shlex.quote(scene.typed)}"
    port = next((port for server, port in SERVERS.items() if re.search(server, command)), None)
    if port:
        step += f"{'' if command.endswith('&') else ' &'}\nuntil_listening {port}"
    elif command == AGENT:
        step += " &"
    return "\n".join([*lines, step, ""])


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    require("unshare", "ip")
    if subprocess.run([*ISOLATED, "ip", "link", "set", "lo", "up"], capture_output=True).returncode:
        pytest.skip("namespaces cannot be made here")
    program = tmp_path_factory.mktemp("bin") / "epsiledger"
    program.write_text(f'#!/bin/sh\nexec {shlex.join(EPSILEDGER)} "$@"\n')
    program.chmod(0o755)
    is_readers_own = re.compile(r"EPSILEDGER_|PG|(?i:.*_proxy)").match
    kept = {name: value for name, value in os.environ.items() if not is_readers_own(name)}
    return kept | {"PATH": f"{program.parent}:{os.environ['PATH']}", "COLUMNS": "200"}


def follow(commands, scene, home, environment):
    """Gives the exit code, and what a terminal would show."""
    steps, script = home / "steps", PRELUDE
    steps.mkdir()
    for number, command in enumerate([*scene.first, *commands]):
        (steps / f"{number:03}.command").write_text(f"$ {command}\n")
        script += script_for(command, scene, f'"$STEPS"/{number:03}')
    ran = subprocess.run(
        [*ISOLATED, "bash", "-c", script],
        cwd=home,
        env=environment | {"HOME": str(home), "TMPDIR": str(home), "STEPS": str(steps)},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=600,
    )
    begun = [each for each in sorted(steps.iterdir()) if each.with_suffix(".out").exists()]
    return ran.returncode, "".join(each.read_text() for each in begun) + ran.stderr


@pytest.mark.parametrize("page", [page for page in PAGES if commands_to_run(page)], ids=str)
def test_a_page_can_be_followed(page, environment, tmp_path, request):
    scene = SCENES.get(str(page), Scene())
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    scene.prepare(tmp_path, page, request)
    exit_code, shown = follow(commands_to_run(page), scene, tmp_path, environment)
    assert exit_code == 0, shown
    assert [pattern for pattern in scene.shows if not re.search(pattern, shown)] == [], shown


@pytest.mark.parametrize("command", ["epsiledger budget", "epsiledger serve missing.yaml"])
def test_a_failing_command_fails_its_page(command, environment, tmp_path):
    exit_code, shown = follow([command, "echo went on"], Scene(), tmp_path, environment)
    assert exit_code != 0
    assert "went on" not in shown


def test_every_scene_has_its_page():
    assert set(SCENES) <= {str(page) for page in PAGES if commands_to_run(page)}
