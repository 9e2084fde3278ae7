"""One logistic regression, fitted three ways: by hand, by automatic differentiation, and by the solver.

It tells male penguins from female ones by bill depth and body mass, and draws the loss curve and the decision
boundary to three_ways.png.
"""

from pathlib import Path

import numpy as np
import polars as pl
from matplotlib.figure import Figure

import ogive
import ogive.deep as torch
from ogive.deep import nn

COLUMNS = ["bill_depth_mm", "body_mass_g"]
RATE, STEPS = 2.0, 1000

penguins = pl.read_csv(Path(__file__).with_name("penguins.csv"), null_values="NA").drop_nulls()
sizes = penguins.select(COLUMNS).to_numpy()
X = (sizes - sizes.mean(0)) / sizes.std(0)
y = (penguins["sex"] == "male").to_numpy().astype(float)


def by_hand():
    """Gradient descent on the gradient that docs/derivation.md derives."""
    w, b, losses = np.zeros(2), 0.0, []
    for _ in range(STEPS):
        z = X @ w + b
        losses.append(np.mean(np.logaddexp(0, z) - y * z))
        error = 1 / (1 + np.exp(-z)) - y
        w, b = w - RATE * X.T @ error / len(y), b - RATE * error.mean()
    return np.append(w, b), losses


def by_autograd():
    """The same descent, with the gradient left to the engine."""
    layer, losses = nn.Linear(2, 1).double(), []
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    criterion, optimizer = nn.BCEWithLogitsLoss(), torch.optim.SGD(layer.parameters(), lr=RATE)
    inputs, targets = torch.tensor(X), torch.tensor(y).unsqueeze(1)
    for _ in range(STEPS):
        optimizer.zero_grad()
        loss = criterion(layer(inputs), targets)
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return nn.utils.parameters_to_vector(layer.parameters()).detach().numpy(), losses


def by_the_solver():
    """The exact optimum, which needs no learning rate."""
    model = ogive.LogisticRegression(C=np.inf).fit(X, y)
    return np.append(model.coef_, model.intercept_)


(hand, hand_losses), (auto, auto_losses), exact = by_hand(), by_autograd(), by_the_solver()
for name, (depth, mass, bias) in {"by hand": hand, "by autograd": auto, "by the solver": exact}.items():
    print(f"{name:>14}: depth {depth:.4f}, mass {mass:.4f}, bias {bias:.4f}")

figure = Figure(figsize=(10, 4), layout="constrained")
curve, plane = figure.subplots(1, 2)
scores, steps = X @ exact[:2] + exact[2], np.arange(1, STEPS + 1)
curve.plot(steps, hand_losses, linewidth=4, label="by hand")
curve.plot(steps, auto_losses, "--", label="by autograd")
curve.axhline(np.mean(np.logaddexp(0, scores) - y * scores), color="grey", label="the solver's optimum")
curve.set(title="Loss curve", xlabel="step", ylabel="mean cross-entropy", xscale="log")
curve.legend()
plane.scatter(*sizes[y == 1].T, s=12, label="male")
plane.scatter(*sizes[y == 0].T, s=12, marker="^", label="female")
masses = np.array([X[:, 1].min(), X[:, 1].max()])
boundary = np.column_stack([-(exact[1] * masses + exact[2]) / exact[0], masses])  # Where the score is zero.
plane.plot(*(boundary * sizes.std(0) + sizes.mean(0)).T, color="black", label="probability 0.5")
plane.set(title="Decision boundary", xlabel="bill depth (mm)", ylabel="body mass (g)")
plane.legend()
figure.savefig("three_ways.png")
print("Wrote three_ways.png")
