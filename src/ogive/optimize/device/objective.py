"""The penalised loss as a function of coefficients that are resident on the device."""

from ogive.backends.array_api import DeviceArray, DeviceLoss, copy_to_host
from ogive.optimize.iterate import compute_inner_product
from ogive.optimize.objective import LossIterate, PenalizedLoss


class ResidentObjective:
    """`objective` for coefficients on the device."""

    def __init__(self, objective: PenalizedLoss, loss: DeviceLoss) -> None:
        self.host, self.loss = objective, loss
        self.penalty = objective.penalty.upload(loss.X.device)

    def evaluate_at(self, coef: DeviceArray) -> LossIterate:
        """See `Objective`."""
        self.host.pass_count += 1
        loss, loss_gradient = self.loss.compute_loss_gradient(coef)
        gradient = self.penalty.l2 * coef
        value = loss + 0.5 * compute_inner_product(gradient, coef) + self.penalty.compute_l1_term(coef)
        gradient += loss_gradient
        if not self.host.intercept:
            gradient[-1, :] = 0.0
        return LossIterate(coef, value, gradient, loss, loss_gradient)

    def copy_to_host(self, iterate: LossIterate) -> LossIterate:
        """Return the same iterate of the host's objective."""
        return self.host.add_penalty(
            copy_to_host(iterate.coef), iterate.loss, copy_to_host(iterate.loss_gradient)
        )
