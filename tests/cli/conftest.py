import json
import shutil
from pathlib import Path
from typing import NamedTuple

import pytest

import ogive
from ogive import cli

PENGUINS = Path(__file__).parents[2] / "examples" / "penguins.csv"


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


@pytest.fixture(scope="session")
def penguin_model():
    return ogive.fit(PENGUINS, target="sex")


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch, penguin_model):
    """A working directory that holds penguins.csv and model.json."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("OGIVE_DEBUG", raising=False)
    shutil.copy(PENGUINS, tmp_path)
    penguin_model.save("model.json")
    return tmp_path


@pytest.fixture
def run(capsys):
    """Run a command line in this process; further arguments may hold spaces."""

    def run(line, *more):
        status = cli.run([*line.split(), *more])
        return Result(status, *capsys.readouterr())

    return run
