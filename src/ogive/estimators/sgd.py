"""`LogisticRegressionSGD`."""

import warnings
from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from ogive.encoders import encode_labels
from ogive.errors import InputError
from ogive.estimators.inputs import build_training_set
from ogive.estimators.linear import LinearClassifier
from ogive.estimators.parameters import check_parameters
from ogive.optimize import Penalty
from ogive.optimize.sgd import DEFAULT_BATCH_SIZE, GradientDescent


class LogisticRegressionSGD(LinearClassifier):
    """Logistic regression by plain gradient descent, towards the optimum of `LogisticRegression(C=C)`.

    With `batch_size=None, C=np.inf, standardize=False` and a learning rate, it is the textbook's loop:
    from zero, each epoch moves W and b by minus the learning rate times the gradient of the mean loss.
    A run that diverges raises `FitError`.

    Parameters
    ----------
    learning_rate : float or None
        A constant step size. By default it comes from the data's curvature, and changes as the run goes on.
    epochs : int or None
        The passes over the data. By default from 10 for large data to 2,000 for small.
    batch_size : int or None
        The rows in each step: 1 for single examples, None for all of them.
    C : float
        The inverse strength of the ridge penalty; `np.inf` for none.
    standardize : bool
        Take the steps on standardised columns. The objective and the units of `coef_` stay the same.
    momentum : float
        The coefficient of heavy-ball momentum.
    shuffle : bool
        Visit the rows in a new order in each epoch.
    random_state : int, Generator, RandomState or None
        The seed of the shuffling.
    fit_intercept, class_weight, threshold
        As for `LogisticRegression`.

    Attributes
    ----------
    loss_curve_ : list of float
        The mean loss plus the penalty per row in each epoch, with each row evaluated just before its step.
    n_iter_ : int
        The number of epochs run.
    classes_, coef_, intercept_, terms_, n_features_in_, feature_names_in_
        As for `LogisticRegression`.
    """

    def __init__(
        self,
        learning_rate: float | None = None,
        epochs: int | None = None,
        batch_size: int | None = DEFAULT_BATCH_SIZE,
        C: float = 1.0,
        standardize: bool = True,
        *,
        momentum: float = 0.0,
        shuffle: bool = True,
        random_state: Any = 0,
        fit_intercept: bool = True,
        class_weight: dict | str | None = None,
        threshold: float = 0.5,
    ) -> None:
        self.learning_rate = learning_rate
        self.epochs = epochs
        self.batch_size = batch_size
        self.C = C
        self.standardize = standardize
        self.momentum = momentum
        self.shuffle = shuffle
        self.random_state = random_state
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.threshold = threshold

    def fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> Self:
        """Run `epochs` epochs, starting from zero coefficients."""
        check_parameters(self)
        training = build_training_set(self, X, y, sample_weight, offset)
        self._store_training_metadata(training)
        optimizer = self._create_optimizer()
        with training.locate_non_finite_values():
            optimizer.fit(training.apply_class_weights(), Penalty.elastic(self.C), self.epochs)
        if optimizer.has_increased_loss:
            message = "Gradient descent ended with a higher loss than it began with: lower the learning rate."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return self._store_result(optimizer)

    def partial_fit(
        self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None, offset: Any = None
    ) -> Self:
        """Make one pass over further rows. The first call needs `classes` unless its y holds them all.

        Every row counts as new: it updates the standardisation, and the count that divides the penalty.
        """
        check_parameters(self)
        if self.class_weight == "balanced":
            raise InputError("class_weight='balanced' needs all the rows at once: give partial_fit a dict.")
        is_first_call = not self.__sklearn_is_fitted__()
        classes = None if classes is None else encode_labels(np.asarray(classes))[0]
        if not is_first_call:
            if classes is not None and not np.array_equal(classes, self.classes_):
                raise InputError(f"classes must stay {self.classes_.tolist()}, as in the first call.")
            if (
                self.standardize != self._optimizer.standardize
                or self.fit_intercept != self._optimizer.intercept
            ):
                raise InputError("standardize and fit_intercept must keep their values of the first call.")
            classes = self.classes_
        training = build_training_set(self, X, y, sample_weight, offset, classes=classes, reset=is_first_call)
        if is_first_call:
            self._store_training_metadata(training)
        optimizer = self._create_optimizer() if is_first_call else self._optimizer
        optimizer.learning_rate, optimizer.batch_size = self.learning_rate, self.batch_size
        optimizer.momentum, optimizer.shuffle = self.momentum, self.shuffle
        with training.locate_non_finite_values():
            optimizer.partial_fit(training.apply_class_weights(), Penalty.elastic(self.C))
        return self._store_result(optimizer)

    def _create_optimizer(self) -> GradientDescent:
        seed = self.random_state
        return GradientDescent(
            learning_rate=self.learning_rate,
            batch_size=self.batch_size,
            momentum=self.momentum,
            standardize=self.standardize,
            intercept=self.fit_intercept,
            shuffle=self.shuffle,
            seed=seed.randint(2**31) if isinstance(seed, np.random.RandomState) else seed,
        )

    def _store_result(self, optimizer: GradientDescent) -> Self:
        self._optimizer: GradientDescent = optimizer
        self._set_coefficients(optimizer.coef)
        self.loss_curve_, self.n_iter_ = optimizer.losses, len(optimizer.losses)
        return self
