import os
import subprocess
import sys
from pathlib import Path


def test_scikit_learns_own_tests_pass_on_our_classes(tmp_path):
    # A subprocess keeps the patched classes away from other tests.
    command = ["pytest", "-qrs", "-p", "drop_in", "--pyargs", "sklearn.linear_model.tests.test_logistic"]
    environment = {**os.environ, "PYTHONPATH": str(Path(__file__).parent)}
    run = subprocess.run(
        [sys.executable, "-m", *command], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert run.returncode == 0, run.stdout[-5000:] + run.stderr
    skips = [line for line in run.stdout.splitlines() if line.startswith("SKIPPED")]
    assert all("does not support multiclass" in line for line in skips)  # limits of scikit-learn's solvers
