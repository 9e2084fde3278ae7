"""Seeded random programs, with views, writes and broadcasting, against PyTorch."""

import numpy as np
import pytest

from .torch_twins import ENGINES, assert_same, normal, plain

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "ignore::UserWarning")

# {a} and {b} are earlier values, {d} and {e} are dimensions of {a}, and {i} is an index into it.
VALUES = """
{a} + {b}; {a} - 2 * {b}; {a} * {b}; {a} / (1 + {b} ** 2); {a}.tanh(); {a}.sigmoid(); {a}.sin(); {a}.relu()
{a}.abs(); ({a} ** 2 + 1).log(); ({a} ** 2 + 1).sqrt(); {a}.clamp(-0.7, 0.7)
torch.where({a} > 0.1, {a}, {b}); {a}.maximum({b}); {a}.sum({d}); {a}.mean({d}, True); {a}.amax({d})
{a}.max({d})[0]; {a}.var({d}, correction=0); {a}.logsumexp({d}); {a}.softmax({d}); {a}.log_softmax({d})
{a}.cumsum({d}); {a}.sort(dim={d}, stable=True)[0]; {a}.flip({d}); {a} @ {b}; {a}.transpose({d}, {e})
{a}.unsqueeze({d}); {a}.squeeze(); {a}.contiguous().flatten(); {a}.clone(); {a}.detach()
torch.cat([{a}, {a} * 2], {d}); torch.stack([{a}, {b}]); {a}.masked_fill({a} < -0.2, 0.3)
{a} * ({b} > 0.1).long(); {a}[{i}]; {a}[{i}]; {a}[{i}]; {a}[{i}]; {a}[{i}]; {a}[{a} > 0.1]; {a} * 1; {a} + 0
"""
WRITES = """
{a} += {b}.clone(); {a}.mul_({b}.clone()); {a}.tanh_(); {a}.unsqueeze_({d}); {a}.sub_(0.5); {a}[{i}] = 0.25
{a}[{i}] = {b}.clone(); {a}[{i}] *= 2; {a}[{i}] += {b}.sum(); {a}.copy_({b}.clone()); {a}.clamp_(min=-0.3)
{a}[{a} > 0.1] = {b}.mean()
"""
VALUES, WRITES = (
    [part.strip() for part in text.strip().replace("\n", ";").split(";")] for text in (VALUES, WRITES)
)
SHAPES = [(3, 3), (2, 3, 3), (3,), (3, 1), ()]


def start(torch):
    leaves = [normal(torch, *shape, seed=i).requires_grad_() for i, shape in enumerate(SHAPES)]
    values = [*(leaf * 1 for leaf in leaves), normal(torch, 3, 3, seed=9)]
    return {"torch": torch, "leaves": leaves} | {f"v{i}": value for i, value in enumerate(values)}


def statement(random, scope, count):
    a, b = (f"v{random.integers(count)}" for _ in range(2))
    ndim, write = max(scope[a].ndim, 1), random.random() < 0.3
    parts = ["0", "-1", ":", "1:", "::2", "None", "...", "[1, 0]", *([] if write else ["[0, 0, 1]"])]
    chosen = list(dict.fromkeys(random.choice(parts, random.integers(1, ndim + 1))))
    d, e = random.integers(-ndim, ndim, 2)
    text = random.choice(WRITES if write else VALUES).format(a=a, b=b, d=d, e=e, i=", ".join(chosen) + ",")
    return text if write else f"v{count} = {text}"


def results(scope):
    """Every value, and the first and second derivatives of a mix of the last few."""
    torch, leaves = scope["torch"], scope["leaves"]
    values = [value for name, value in scope.items() if name.startswith("v")]
    total = sum((value * normal(torch, *value.shape)).sum() for value in [*values[:6], *values[-4:], *leaves])
    fast = torch.autograd.grad(total, leaves, retain_graph=True)
    first = torch.autograd.grad(total, leaves, create_graph=True)
    sum((g * leaf).sum() for g, leaf in zip(first, leaves)).backward()
    return plain(
        [values, [value.requires_grad for value in values], fast, first, [leaf.grad for leaf in leaves]]
    )


def replay(torch, program):
    scope = start(torch)
    exec("\n".join(program), scope)
    return scope


@pytest.mark.parametrize("seed", range(60))
def test_random_program(seed):
    ours, theirs = ENGINES
    random, program, scope = np.random.default_rng(seed), [], start(theirs)
    while len(program) < 16:
        line = statement(random, scope, sum(name.startswith("v") for name in scope))
        try:  # Keep only the lines that PyTorch can run and differentiate.
            trial = replay(theirs, [*program, line])
            results(trial)
        except RuntimeError, IndexError:
            continue
        if all(value.numel() for name, value in trial.items() if name.startswith("v")):
            program, scope = [*program, line], trial
    print("\n".join(program))
    assert_same(*(results(replay(engine, program)) for engine in (ours, theirs)), 1e-7)
