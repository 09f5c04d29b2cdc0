"""The messages, the user and the host here are synthetic."""

from pathlib import Path

import pytest

from rooflight.experiments.doctor.redact import redact


@pytest.fixture(autouse=True)
def synthetic_user(monkeypatch):
    monkeypatch.setattr("getpass.getuser", lambda: "tester")
    monkeypatch.setattr("platform.node", lambda: "lab-7.example.com")
    monkeypatch.setattr(Path, "home", lambda: Path("/home/A User's Name"))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Load model from /srv/acme/secret/check.onnx failed: no.", "Load model from <path> failed: no."),
        ("No file at /home/A User's Name/work/x.onnx.", "No file at <path>."),
        ("In /home/A User's Name (twice)", "In <path> (twice)"),
        ("/opt/acme/lib/libcudnn.so.9: cannot open it", "<path>/libcudnn.so.9: cannot open it"),
        (r'Error loading "C:\Users\A User\venv\DirectML.dll"', 'Error loading "<path>/DirectML.dll"'),
        (r"No such file: 'D:\\Acme Secret Project\\x.bin'", "No such file: '<path>'"),
        (r"Cannot read \\fileserver\acme\model.onnx now", "Cannot read <path> now"),
        ("See file:///srv/acme/log.txt, or ~/acme/log.txt", "See file:<path>, or <path>"),
        ("CACHE_DIR=../acme/cache", "CACHE_DIR=<path>"),
        ("Tester@lab-7 on lab-7.example.com, pytest-of-tester", "<user>@<host> on <host>, pytest-of-<user>"),
    ],
)
def test_paths_and_names_go(text, expected):
    assert redact(text) == expected


@pytest.mark.parametrize("path", ["/mnt/Acme's next model", "acme/cache"])
def test_a_path_that_the_user_gave_goes_whole(path):
    assert redact(f"Cannot write {path}/a.blob today", [path, "1"]) == "Cannot write <path> today"


def test_figures_and_ordinary_words_stay():
    text = "250 GFLOP/s and 40.3 GB/s, 1 / 2, and/or I/O (error 887A0005). The testers stay."
    assert redact(text) == text
