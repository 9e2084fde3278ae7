"""The examples run, and print what they promise."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def run(tmp_path):
    """Run an example in a temporary directory, and return the numbers on each line that it prints."""

    def numbers(name):
        output = subprocess.check_output([sys.executable, EXAMPLES / name], cwd=tmp_path, text=True)
        return [[float(n) for n in re.findall(r"-?\d+\.\d+", line)] for line in output.splitlines()]

    return numbers


def test_three_ways_reach_one_optimum(run, tmp_path):
    by_hand, by_autograd, by_the_solver, _ = run("three_ways.py")
    assert len(by_hand) == 3 and by_hand == by_autograd == pytest.approx(by_the_solver, abs=1e-3)
    assert (tmp_path / "three_ways.png").read_bytes().startswith(b"\x89PNG")


def test_xor_needs_two_layers(run):
    one, two = run("xor.py")
    assert one == pytest.approx([0.6931, 0.5, 0.5, 0.5, 0.5], abs=0.01)
    assert two == pytest.approx([0, 0, 1, 1, 0], abs=0.01)


@pytest.mark.parametrize("name", ["digits_cnn.py", "recurrent.py", "translator.py"])
def test_held_out_accuracy(run, name):
    assert run(name)[-1][0] >= 0.97


def test_the_gan_learns_the_distribution(run):
    real, generated = run("gan.py")
    assert len(real) == 6 and generated == pytest.approx(real, abs=0.2)


def test_word2vec_groups_nouns_by_topic(run):
    assert run("word2vec.py")[-1][0] >= 0.95
