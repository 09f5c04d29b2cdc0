"""Rooflight as a newcomer gets it: outside the checkout, in an environment of its own."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
import urllib.request
from pathlib import Path

import psutil
import pytest
import uv

from tests.execution.test_executor import eventually
from tests.needs import missing

ROOT = Path(__file__).parents[2]
BIN = "Scripts" if sys.platform == "win32" else "bin"
GIT = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid"]


def call(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, encoding="utf-8", **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def readme_command(ending):
    return re.search(rf"^python .*{ending}$", (ROOT / "README.md").read_text(encoding="utf-8"), re.MULTILINE)[0]


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """The working tree as a git repository of its own."""
    if not os.environ.get("ROOFLIGHT_TESTS_INSTALL"):
        missing("it downloads packages: set ROOFLIGHT_TESTS_INSTALL=1")
    folder = tmp_path_factory.mktemp("clone") / "rooflight"
    shutil.copytree(ROOT, folder, ignore=shutil.ignore_patterns(".git", ".venv", "uv.lock", ".*cache", "__pycache__"))
    for command in (["init"], ["add", "."], ["commit", "-m", "All"]):
        call(*GIT, *command, cwd=folder)
    return folder


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_profiles_a_sample(clone, tmp_path, source):
    requirement = f"git+{clone.as_uri()}"
    if source == "wheel":
        call(uv.find_uv_bin(), "build", "--wheel", "--out-dir", tmp_path, clone)
        [requirement] = tmp_path.glob("*.whl")
    call(uv.find_uv_bin(), "venv", "--python", sys.executable, tmp_path / "env")
    call(uv.find_uv_bin(), "pip", "install", "--python", tmp_path / "env", requirement, cwd=tmp_path)
    (tmp_path / "app.py").write_text("raise SystemExit('a user has files with common names')")
    command = tmp_path / "env" / BIN / "rooflight"
    report = json.loads(call(command, "profile", "sample:llama-decoder", "--runs", 2, "--json", cwd=tmp_path))
    assert "rotary_embedding" in [pattern["kind"] for pattern in report["patterns"]]
    call(command, "export", report["id"], "--to", "report.html", cwd=tmp_path)  # needs the templates in the wheel
    assert list((tmp_path / "env").rglob("rooflight_app/workbench/assets/workbench.css"))


def test_the_readmes_two_commands_work_with_only_python_and_pip(clone, tmp_path):
    (clone / "uv.toml").write_text("compile-bytecode = false")  # Compiling every package takes most of a minute.
    call(sys.executable, "-m", "venv", tmp_path / "bare")
    environment = {**os.environ, "PATH": f"{tmp_path / 'bare' / BIN}{os.pathsep}{os.environ['PATH']}"}
    environment.pop("VIRTUAL_ENV", None)
    options = {"cwd": clone, "env": environment, "shell": True}
    assert " passed" in call(f"{readme_command('pytest')} -n0 tests/backends/traces", **options)

    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]

    def page():
        try:
            return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"http://127.0.0.1:{port}").read()
        except OSError:
            return None

    with psutil.Popen(f"{readme_command('rooflight')} --no-browser --port {port}", **options) as shell:
        try:
            assert b"<html" in eventually(page)
        finally:
            for process in (*shell.children(recursive=True), shell):
                process.kill()
