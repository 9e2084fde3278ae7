"""L-BFGS, the one-cycle schedule and the singular value decomposition, against PyTorch."""

import pytest

import ogive.deep

from .torch_twins import agree, normal, seeded, with_gradients

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "ignore::UserWarning")


@pytest.mark.parametrize("line_search_fn", [None, "strong_wolfe"])
@pytest.mark.parametrize(
    "options", [{}, {"lr": 0.3, "history_size": 2, "max_iter": 5}, {"max_eval": 4}, {"maximize": True}]
)
def test_lbfgs_fits_logistic_regression(line_search_fn, options):
    def program(torch):
        X = normal(torch, 60, 4) * torch.tensor([1.0, 3.0, 0.5, 2.0])
        y = (X[:, :1] + normal(torch, 60, 1, seed=2) > 0).double()
        model, losses = seeded(torch, torch.nn.Linear(4, 1)), []

        def compute_loss():
            optimizer.zero_grad()
            loss = torch.nn.functional.binary_cross_entropy_with_logits(model(X), y)
            loss = -loss if options.get("maximize") else loss
            loss.backward()
            losses.append(loss.item())
            return loss

        optimizer = torch.optim.LBFGS(model.parameters(), line_search_fn=line_search_fn, **options)
        first_loss, state = optimizer.step(compute_loss), optimizer.state_dict()
        optimizer = torch.optim.LBFGS(model.parameters())
        optimizer.load_state_dict(state)
        return first_loss, optimizer.step(compute_loss), losses, list(model.parameters())

    agree(program, 1e-7)


@pytest.mark.parametrize("lr", [1e-3, 1, 50])
@pytest.mark.parametrize("seed", range(4))
def test_strong_wolfe_search_tries_the_same_points(lr, seed):
    def program(torch):
        x, points = normal(torch, 4, seed=seed).requires_grad_(), []
        optimizer = torch.optim.LBFGS([x], lr, 8, 60, line_search_fn="strong_wolfe")

        def compute_rosenbrock():
            optimizer.zero_grad()
            points.append(x.detach().clone())
            loss = (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()
            loss.backward()
            return loss

        optimizer.step(compute_rosenbrock)
        return points

    agree(program, 1e-6)


@pytest.mark.parametrize("algorithm", ["SGD", "Adam"])
@pytest.mark.parametrize(
    "options",
    [{}, {"three_phase": True, "anneal_strategy": "linear"}, {"cycle_momentum": False, "pct_start": 0.55}],
)
def test_one_cycle_rates_and_momenta(algorithm, options):
    def program(torch):
        optimizer = getattr(torch.optim, algorithm)([{"params": torch.ones(1)}, {"params": torch.ones(1)}])
        schedule, values = torch.optim.lr_scheduler.OneCycleLR(optimizer, [0.1, 2.0], 17, **options), []
        for _ in range(17):
            values.append([(g["lr"], g.get("momentum"), g.get("betas")) for g in optimizer.param_groups])
            optimizer.step()
            schedule.step()
        with pytest.raises(ValueError, match="total.*steps"):
            schedule.step()
        return values

    agree(program, 1e-12)


@pytest.mark.parametrize("shape", [(4, 4), (5, 3), (2, 3, 5)])
@pytest.mark.parametrize("full_matrices", [False, True])
def test_svd_values_and_gradients(shape, full_matrices):
    def program(torch):
        A = normal(torch, *shape).requires_grad_()
        U, S, Vh = torch.linalg.svd(A, full_matrices)
        # These do not depend on the arbitrary signs of the singular vectors.
        outputs = [S, U[..., :2] @ Vh[..., :2, :], U[..., 0] ** 2, torch.linalg.svdvals(A)]
        return with_gradients(torch, outputs, [A]), list(U.shape), list(Vh.shape)

    agree(program)


def test_svd_second_derivative_matches_finite_differences():
    def compute_polar_factor(A):
        U, _, Vh = ogive.deep.linalg.svd(A, full_matrices=False)
        return U @ Vh

    assert ogive.deep.autograd.gradgradcheck(compute_polar_factor, normal(ogive.deep, 4, 3).requires_grad_())


def test_nuclear_norm_gradient_is_finite_at_repeated_singular_values():
    def program(torch):
        A = torch.eye(3, dtype=torch.float64, requires_grad=True)
        return torch.autograd.grad(torch.linalg.svd(A).S.sum(), A)

    agree(program)
