"""Runs the real command, as a user would."""

import json
import subprocess
import sys

COMMAND = [sys.executable, "-c", "from rooflight_app.cli.main import main; main()"]


def rooflight(*arguments, status=0):
    done = subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, encoding="utf-8", timeout=600)
    assert done.returncode == status, done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    return done


def report_of(*arguments, status=0):
    return json.loads(rooflight(*arguments, "--json", status=status).stdout)
