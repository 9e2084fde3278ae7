"""Time one whole training step in ogive.deep and in PyTorch, and print a Markdown table.

Both engines run the same code from the same weights, in float32, with their default threads. Each engine
has a process to itself, because the idle threads of one engine slow the other. The best round counts.

    python benchmarks/networks.py [NAME ...]
"""

import argparse
import importlib
import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np

ENGINES = ("ogive.deep", "torch")
ROUNDS = 15


def stack(nn, *widths):
    layers = [layer for n, m in zip(widths, widths[1:]) for layer in (nn.Linear(n, m), nn.ReLU())]
    return nn.Sequential(*layers[:-1])


def convolutional(nn, side):
    return nn.Sequential(
        *(nn.Conv2d(1, 16, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(16, 32, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(32 * (side // 4) ** 2, 10)),
    )


def recurrent(nn, kind, inputs, hidden):
    class Classifier(nn.Module):
        def __init__(self):
            super().__init__()
            self.memory, self.head = (
                getattr(nn, kind)(inputs, hidden, batch_first=True),
                nn.Linear(hidden, 10),
            )

        def forward(self, x):
            return self.head(self.memory(x)[0][:, -1])

    return Classifier()


# name: (what it is, model, shape of a batch, outputs, optimiser)
WORKLOADS = {
    "logistic": ("20 inputs", lambda nn: nn.Linear(20, 1), (64, 20), 1, "SGD"),
    "softmax": ("20 inputs, 10 classes", lambda nn: nn.Linear(20, 10), (64, 20), 10, "SGD"),
    "small": ("20-32-32-1", lambda nn: stack(nn, 20, 32, 32, 1), (64, 20), 1, "SGD"),
    "small-adam": ("64-64-10", lambda nn: stack(nn, 64, 64, 10), (32, 64), 10, "Adam"),
    "large": ("784-256-1", lambda nn: stack(nn, 784, 256, 1), (128, 784), 1, "SGD"),
    "large-adam": ("784-512-256-10", lambda nn: stack(nn, 784, 512, 256, 10), (256, 784), 10, "Adam"),
    "conv": ("16 and 32 filters, 8 x 8", lambda nn: convolutional(nn, 8), (64, 1, 8, 8), 10, "Adam"),
    "conv-large": (
        "16 and 32 filters, 28 x 28",
        lambda nn: convolutional(nn, 28),
        (64, 1, 28, 28),
        10,
        "Adam",
    ),
    "lstm": ("20 steps, 16 to 32", lambda nn: recurrent(nn, "LSTM", 16, 32), (32, 20, 16), 10, "Adam"),
    "lstm-large": (
        "50 steps, 32 to 128",
        lambda nn: recurrent(nn, "LSTM", 32, 128),
        (64, 50, 32),
        10,
        "Adam",
    ),
    "gru": ("20 steps, 16 to 32", lambda nn: recurrent(nn, "GRU", 16, 32), (32, 20, 16), 10, "Adam"),
}


def training_step(torch, name):
    """A function that takes one step and returns the loss."""
    _, build, shape, outputs, optimiser = WORKLOADS[name]
    random, model = np.random.default_rng(0), build(torch.nn)
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.copy_(torch.tensor(random.uniform(-0.1, 0.1, parameter.shape)))
    x = torch.tensor(random.standard_normal(shape, np.float32))
    if outputs == 1:
        y, criterion = (
            torch.tensor(random.integers(2, size=(len(x), 1))).float(),
            torch.nn.BCEWithLogitsLoss(),
        )
    else:
        y, criterion = torch.tensor(random.integers(outputs, size=len(x))), torch.nn.CrossEntropyLoss()
    optimizer = getattr(torch.optim, optimiser)(model.parameters(), lr=1e-4)

    def step():
        optimizer.zero_grad()
        loss = criterion(model(x), y)
        loss.backward()
        optimizer.step()
        return loss.item()

    return step


def measure(engine, names, seconds):
    """For each workload, the seconds per step and the loss after five steps."""
    results = []
    for name in names:
        step = training_step(importlib.import_module(engine), name)
        loss = [step() for _ in range(5)][-1]
        rounds = []
        for _ in range(ROUNDS):
            start, count = time.perf_counter(), 0
            while (elapsed := time.perf_counter() - start) < seconds / ROUNDS:
                step()
                count += 1
            rounds.append(elapsed / count)
        results.append((min(rounds), loss))
    return results


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(WORKLOADS)}")
    parser.add_argument("--seconds", type=float, default=1.5, help="for each engine and workload")
    options = parser.parse_args()
    names = options.names or list(WORKLOADS)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        results = [pool.submit(measure, engine, names, options.seconds).result() for engine in ENGINES]
    print(
        "| Workload | Model | Batch | Optimiser | Ogive | PyTorch | Speed-up |\n|---|---|--:|---|--:|--:|--:|"
    )
    for name, (ours, our_loss), (theirs, their_loss) in zip(names, *results):
        np.testing.assert_allclose(our_loss, their_loss, rtol=1e-3, err_msg=f"The engines disagree on {name}")
        model, _, shape, _, optimiser = WORKLOADS[name]
        times = f"{ours * 1e6:,.0f} µs | {theirs * 1e6:,.0f} µs | {theirs / ours:.2f}x"
        print(f"| {name} | {model} | {shape[0]} | {optimiser} | {times} |")


if __name__ == "__main__":
    main()
