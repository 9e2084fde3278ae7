"""Time fits on a GPU beside scikit-learn, torch.optim.LBFGS and cuML, and each pass beside its limit.

The data is float32 and already on the device. One outside function evaluates the objective in float64. Ogive
must come within 1e-8 of the optimum. Each peer stops at the first iteration, or has the loosest tolerance,
that brings it within 1e-6; a peer that never gets there is shown with its best gap. It needs PyTorch.
"""

import argparse
import importlib.util
import math
import os
import time
import warnings

os.environ["SCIPY_ARRAY_API"] = "1"

import sklearn
import torch
import torch.nn.functional as F
from sklearn import linear_model
from timing import OUR_GAP, PEER_GAP, duration, print_header, print_row

import ogive
from ogive.backends.array_api import DeviceLoss, DeviceMatrix
from ogive.families import get_family

SHAPES = {"tall": (20_000_000, 100, 2), "embeddings": (2_000_000, 768, 2), "probe": (1_280_000, 768, 1000)}
BLOCK_ROWS = 100_000
MAX_PEER_SECONDS = 20
MAX_PEER_ITER = 5000


def generate_problem(row_count, column_count, class_count, device):
    """The designs of `tall`, `embeddings` and `linear_probe` in workloads/generated.py, as X, y and C."""
    torch.manual_seed(0)
    ranks = torch.arange(1, column_count + 1, device=device)
    X = torch.empty(row_count, column_count, device=device)
    mixing = torch.randn(column_count, column_count, device=device)
    if class_count > 2:
        y = torch.randint(class_count, (row_count,), device=device)
        centers = 0.5 * torch.randn(class_count, column_count, device=device)
        for block, labels in zip(X.split(BLOCK_ROWS), y.split(BLOCK_ROWS)):
            latent = centers[labels] + torch.randn_like(block)
            block[:] = F.normalize(latent @ (mixing * ranks[:, None] ** -0.5))
        return X, y, 10.0
    decay, spread = (0.8, 2) if column_count <= 100 else (0.6, 4)
    mixing = F.normalize(torch.linalg.qr(mixing).Q * ranks**-decay)
    for block in X.split(BLOCK_ROWS):
        block[:] = torch.randn_like(block) @ mixing.T
    predictor = X @ torch.randn(column_count, device=device)
    return X, torch.bernoulli(torch.sigmoid(predictor / predictor.std() * spread - 0.5)).long(), 1.0


def compute_loss(predictor, y, reduction):
    if predictor.shape[1] > 1:
        return F.cross_entropy(predictor, y, reduction=reduction)
    return F.binary_cross_entropy_with_logits(predictor[:, 0], y.to(predictor.dtype), reduction=reduction)


def evaluate_objective(problem, coef, intercept):
    X, y, C = problem
    coef, intercept = (torch.as_tensor(part, device=X.device).double() for part in (coef, intercept))
    blocks = zip(X.split(BLOCK_ROWS), y.split(BLOCK_ROWS))
    loss = sum(compute_loss(block.double() @ coef.T + intercept, labels, "sum") for block, labels in blocks)
    return float(loss + coef.square().sum() / (2 * C))


def time_call(function, budget=1.0):
    """The least time of `function`, repeated for about `budget` seconds, and its result."""
    times = []
    while sum(times) < budget:
        synchronize_device()
        start = time.perf_counter()
        result = function()
        synchronize_device()
        times.append(time.perf_counter() - start)
    return min(times), result


def synchronize_device():
    if torch.cuda.is_available():
        torch.cuda.synchronize()


def time_torch_lbfgs(problem, optimum, precision):
    """Return the time to the first evaluated point within PEER_GAP. The clock stops while it is checked."""
    X, y, C = problem
    targets = y if y.max() > 1 else y.float()
    coef = torch.zeros(
        int(y.max()) + 1 if y.max() > 1 else 1, X.shape[1], device=X.device, requires_grad=True
    )
    intercept = torch.zeros(len(coef), device=X.device, requires_grad=True)
    options = {
        "tolerance_grad": 0,
        "tolerance_change": 0,
        "history_size": 10,
        "line_search_fn": "strong_wolfe",
    }
    optimizer = torch.optim.LBFGS([coef, intercept], max_iter=MAX_PEER_ITER, **options)
    best, elapsed, start = (math.inf, math.inf), 0.0, time.perf_counter()

    def evaluate_closure():
        nonlocal best, elapsed, start
        optimizer.zero_grad()
        value = compute_loss(F.linear(X, coef, intercept), targets, "mean") + coef.square().sum() / (
            2 * C * len(X)
        )
        value.backward()
        is_close = value.item() * len(X) / optimum - 1 < 1e-4
        elapsed += time.perf_counter() - start
        if is_close or elapsed > MAX_PEER_SECONDS:
            best = min(
                best, (evaluate_objective(problem, coef.detach(), intercept.detach()) / optimum - 1, elapsed)
            )
        if best[0] <= PEER_GAP or elapsed > MAX_PEER_SECONDS:
            raise StopIteration
        start = time.perf_counter()
        return value

    torch.backends.cuda.matmul.fp32_precision = precision
    try:
        optimizer.step(evaluate_closure)
    except StopIteration:
        pass
    finally:
        torch.backends.cuda.matmul.fp32_precision = "none"
    return best[::-1]


def time_estimator(build_estimator, problem, optimum):
    """Tighten `tol` until the fit is within PEER_GAP, stops improving or takes too long."""
    X, y, C = problem
    best = (math.inf, math.inf)
    for exponent in range(8, 20):
        with warnings.catch_warnings(action="ignore"), sklearn.config_context(array_api_dispatch=True):
            estimator = build_estimator(C=C, tol=10 ** (-exponent / 2), max_iter=MAX_PEER_ITER)
            seconds, fitted = time_call(lambda estimator=estimator: estimator.fit(X, y), 0.5)
        gap = evaluate_objective(problem, fitted.coef_, fitted.intercept_) / optimum - 1
        if gap == best[0] and gap < 1e-3:
            break
        best = min(best, (gap, seconds))
        if gap <= PEER_GAP or seconds > MAX_PEER_SECONDS:
            break
    return best[::-1]


def list_peers(problem, optimum):
    """Yield each peer's name, time and gap."""
    for name, precision in (("torch.optim.LBFGS", "ieee"), ("torch.optim.LBFGS, TF32", "tf32")):
        yield (
            name,
            *min(time_torch_lbfgs(problem, optimum, precision) for _ in range(1 + (problem[1].max() < 2))),
        )
    yield "scikit-learn", *time_estimator(linear_model.LogisticRegression, problem, optimum)
    if importlib.util.find_spec("cuml"):
        from cuml import LogisticRegression

        yield "cuML", *time_estimator(LogisticRegression, problem, optimum)


def list_passes(problem, model):
    """Yield each kind of pass, its time, and the time of one read of X or of two matrix products."""
    X, y, _ = problem
    coef = torch.vstack([torch.as_tensor(model.coef_).T, torch.as_tensor(model.intercept_)]).contiguous()
    rows = DeviceMatrix(X), y.double()[:, None], None, None, get_family(len(model.classes_))
    if coef.shape[1] == 1:
        loss = DeviceLoss(*rows)
        yield "float64", time_call(lambda: loss.compute_loss_gradient(coef), 0.2)[0], time_call(X.sum, 0.2)[0]
        return
    order = min(8192, len(X) // 20)
    for name, dtype in (("float64", torch.float64), ("TF32", torch.float32)):
        loss, square = (
            DeviceLoss(*rows, dtype == torch.float32),
            torch.randn(order, order).to(X.device, dtype),
        )
        with loss.X.device.allow_tensor_float32():
            limit = time_call(lambda a=square: a @ a, 0.2)[0] * 2 * len(X) * coef.numel() / order**3
        yield name, time_call(lambda loss=loss: loss.compute_loss_gradient(coef), 0.3)[0], limit


def report_problem(name, shape, device, has_peers):
    """Print the rows of one problem, and return whether Ogive was accurate."""
    problem = X, y, C = generate_problem(*shape, device)
    with sklearn.config_context(array_api_dispatch=True):
        reference = ogive.LogisticRegression(C=C, tol=1e-12).fit(X, y)
        ogive.LogisticRegression(C=C).fit(X, y)  # compiles the kernels
        if device == "cuda":
            torch.cuda.reset_peak_memory_stats()
            allocated = torch.cuda.memory_allocated()
        seconds, model = time_call(lambda: ogive.LogisticRegression(C=C).fit(X, y), 2.0)
    extra = (torch.cuda.max_memory_allocated() - allocated) / X.nbytes if device == "cuda" else math.nan
    value = evaluate_objective(problem, model.coef_, model.intercept_)
    optimum = min(value, evaluate_objective(problem, reference.coef_, reference.intercept_))
    gap, label = value / optimum - 1, "{}: {:,} x {:,}, {:,} classes".format(name, *shape)
    print_row(
        label, "Ogive", duration(seconds), f"{gap:.0e}", f"{int(model.n_iter_[0])} steps, memory +{extra:.0%}"
    )
    for kind, pass_seconds, limit in list_passes(problem, model):
        print_row("", f"one {kind} pass", duration(pass_seconds), "", f"the limit is {duration(limit)}")
    for peer, peer_seconds, peer_gap in list_peers(problem, optimum) if has_peers else ():
        remark = f"{peer_seconds / seconds:.1f}x" + ", and not within 1e-6" * (peer_gap > PEER_GAP)
        print_row("", peer, duration(peer_seconds), f"{peer_gap:.0e}", remark)
    return gap <= OUR_GAP


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", choices=SHAPES, metavar="NAME", help=f"among {', '.join(SHAPES)}")
    parser.add_argument("--scale", type=float, default=1.0, help="the fraction of the rows to generate")
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--skip-peers", action="store_true")
    arguments = parser.parse_args()
    if arguments.device == "cuda" and not torch.cuda.is_available():
        parser.error("PyTorch found no GPU")
    print(
        torch.cuda.get_device_name() if arguments.device == "cuda" else "CPU",
        f"(torch {torch.__version__})\n",
    )
    print_header("Problem", "Solver", "Time", "Gap", "Remarks")
    results = []
    for name in arguments.names or SHAPES:
        shape = int(SHAPES[name][0] * arguments.scale), *SHAPES[name][1:]
        results.append(report_problem(name, shape, arguments.device, not arguments.skip_peers))
    return 0 if all(results) else 1


if __name__ == "__main__":
    raise SystemExit(main())
