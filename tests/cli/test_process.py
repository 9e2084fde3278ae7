"""What only a real process shows: imports, pipes, signals and terminals."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from ogive import progress
from ogive.cli import console

OGIVE = [sys.executable, "-m", "ogive"]
posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and terminals")


def list_imported_packages(line):
    command = [sys.executable, "-X", "importtime", "-m", "ogive", *line.split()]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    return {row.rpartition("|")[2].strip().partition(".")[0] for row in report.splitlines()}


@pytest.mark.parametrize("command", ["predict", "effects"])
def test_scoring_imports_no_solver(command):
    modules = list_imported_packages(f"{command} model.json penguins.csv")
    assert "polars" in modules and not modules & {"numba", "sklearn", "scipy", "pandas", "matplotlib"}


def test_a_plain_fit_imports_no_scikit_learn():
    modules = list_imported_packages("fit penguins.csv --target sex")
    assert "numba" in modules and not modules & {"sklearn", "pandas", "matplotlib"}


def test_deferred_modules_execute_on_first_use():
    script = (
        "import sys; from ogive.cli.deferred_imports import defer_imports; defer_imports()\n"
        "import numpy.testing; print('unittest' in sys.modules)\n"
        "numpy.testing.assert_equal(1, 1); print('unittest' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["False", "True"]


def test_redirected_input_is_read_and_never_replaced():
    def predict(out):
        with open("penguins.csv") as table:
            command = [*OGIVE, "predict", "model.json", "-", "--out", out]
            return subprocess.run(command, stdin=table, capture_output=True, text=True)

    assert "would replace the input" in predict("penguins.csv").stderr
    assert predict("out.csv").returncode == 0 and len(Path("out.csv").read_text().splitlines()) == 345


@posix
def test_a_closed_pipe_ends_quietly():
    command = [*OGIVE, "predict", "model.json", "penguins.csv"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)


@posix
@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_interrupt_preserves_existing_output(working_directory, signal_number):
    Path("out.csv").write_text("earlier")
    command = [*OGIVE, "predict", "model.json", "-", "--out", "out.csv"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        # More than a pipe holds, so the write returns only once the process is reading.
        process.stdin.write(Path("penguins.csv").read_bytes() * 20)
        process.stdin.flush()
        time.sleep(0.2)
        process.send_signal(signal_number)
        assert (process.wait(30), process.stderr.read()) == (130, b"Interrupted.\n")
    assert Path("out.csv").read_text() == "earlier" and len(list(working_directory.iterdir())) == 3


def emit_progress(monkeypatch):
    monkeypatch.setattr(console, "PROGRESS_DELAY_SECONDS", -1)
    monkeypatch.setattr(console.status_line, "has_announced_compilation", False)
    with console.show_diagnostics():
        for text in (progress.COMPILING, progress.COMPILING, "Pass 1 \x1b[2J"):
            progress.report_progress(text)


def test_redirected_stderr_gets_only_compilation_notice(monkeypatch, capsys):
    emit_progress(monkeypatch)
    assert capsys.readouterr() == ("", progress.COMPILING + "\n")


@posix
def test_a_terminal_shows_progress_and_is_left_clean(monkeypatch):
    screen, device = os.openpty()
    with (
        open(screen, "rb", buffering=0) as reader,
        open(device, "w") as terminal,
        monkeypatch.context() as patch,
    ):
        patch.setattr(sys, "stderr", terminal)
        emit_progress(patch)
        print("end", end="", file=terminal, flush=True)
        shown = b""
        while not shown.endswith(b"end"):
            shown += reader.read(1000)
    assert rb"Pass 1 \x1b[2J" in shown and shown.endswith(b" \rend")


def test_threads_limits_the_reading_too():
    script = (
        "import sys; from ogive.cli import main\n"
        "try: main()\n"
        "finally: print(sys.modules['polars'].thread_pool_size())"
    )
    command = [sys.executable, "-c", script, "fit", "absent.csv", "--target", "y", "--threads", "1"]
    assert subprocess.run(command, capture_output=True, text=True, check=False).stdout == "1\n"
