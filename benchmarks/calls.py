"""Time each public Python call beside the peer that a user would otherwise pick, and print a Markdown table.

    python benchmarks/calls.py [WORD ...]      # only the calls whose title contains one of the words

Both sides get the same pandas frame or array, and the peers keep their default tolerances. A time is the best
of the repeats. Memory is the rise in peak resident memory during one call on the most rows, taken in a second
process whose allocators release freed memory immediately. That needs Linux.
"""

import multiprocessing
import os
import sys
import tempfile
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import cached_property, partial
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import statsmodels.api as sm
import statsmodels.formula.api as smf
from sklearn import linear_model, metrics
from sklearn.calibration import calibration_curve
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from timing import best_time, duration, print_header, print_row

import ogive
from ogive.report import write_report

SIZES = (1_000, 10_000, 100_000)
NUMBERS, LEVELS = [f"x{j}" for j in range(15)], {"plan": 3, "region": 12, "job": 25}
PLANS = [f"plan {k}" for k in range(LEVELS["plan"])]
EAGER_RELEASE = {"MALLOC_MMAP_THRESHOLD_": "65536", "_RJEM_MALLOC_CONF": "dirty_decay_ms:0,muzzy_decay_ms:0"}


class Task:
    """A table of correlated numbers in mixed units and three categories, and the models fitted to it."""

    def __init__(self, rows, directory):
        rng = np.random.default_rng(rows)
        Z = rng.normal(size=(rows, len(NUMBERS))) + rng.normal(size=(rows, 1))
        scores = Z[:, :8] @ rng.normal(0, 0.3, 8) - 0.5
        self.X = Z * 10 ** rng.uniform(-1, 2, len(NUMBERS))
        self.table = pd.DataFrame(self.X, columns=NUMBERS)
        for name, count in LEVELS.items():
            codes = rng.integers(count, size=rows)
            self.table[name] = np.array([f"{name} {k}" for k in range(count)])[codes]
            scores += rng.normal(0, 0.3, count)[codes]
        self.table["y"] = self.y = (rng.logistic(size=rows) < scores).astype(int)
        self.numbers, self.row, self.file = (
            self.table[[*NUMBERS, "y"]],
            self.table[:1],
            Path(directory, "model"),
        )

    def fit_pipeline(self, classifier):
        columns = make_column_transformer((StandardScaler(), NUMBERS), (OneHotEncoder(), list(LEVELS)))
        return make_pipeline(columns, classifier).fit(self.table, self.y)

    def fit_cv_pipeline(self, **options):
        return self.fit_pipeline(linear_model.LogisticRegressionCV(scoring="neg_log_loss", **options))

    def fit_logit(self):
        return smf.logit("y ~ " + " + ".join([*NUMBERS, *LEVELS]), self.table).fit(disp=0)

    logit = cached_property(fit_logit)

    @cached_property
    def models(self):
        return ogive.fit(self.table, target="y"), self.fit_pipeline(linear_model.LogisticRegression())

    @cached_property
    def estimators(self):
        ours, peer = ogive.LogisticRegression(), linear_model.LogisticRegression(solver="newton-cholesky")
        return ours.fit(self.X, self.y), peer.fit(self.X, self.y)


def compute_peer_metrics(pipeline, table):
    y, probability = table["y"], pipeline.predict_proba(table)[:, 1]
    for metric in (metrics.log_loss, metrics.brier_score_loss, metrics.roc_auc_score, calibration_curve):
        metric(y, probability)
    metrics.average_precision_score(y, probability)
    metrics.precision_recall_fscore_support(y, probability > 0.5)
    metrics.confusion_matrix(y, probability > 0.5)


def round_trip_model(task):
    task.models[0].save(task.file)
    return ogive.load(task.file)


def round_trip_joblib(task):
    joblib.dump(task.models[1], task.file)
    return joblib.load(task.file)


def summarize_logit(X, y):
    return sm.Logit(y, sm.add_constant(X)).fit(disp=0).summary()


# Each call's title, Ogive's function, and the name and function of its peer if it has one.
CALLS = [
    (
        "`fit`, 15 numbers",
        lambda t: str(ogive.fit(t.numbers, target="y").summary()),
        "statsmodels",
        lambda t: str(summarize_logit(t.numbers[NUMBERS], t.y)),
    ),
    (
        "`fit`, with 3 categories",
        lambda t: str(ogive.fit(t.table, target="y").summary()),
        "statsmodels formula",
        lambda t: str(t.fit_logit().summary()),
    ),
    (
        "`fit`, cross-validated ridge",
        lambda t: ogive.fit(t.table, target="y", penalty="ridge"),
        "pipeline, lbfgs",
        lambda t: t.fit_cv_pipeline(),
    ),
    (
        "`fit`, cross-validated lasso",
        lambda t: ogive.fit(t.table, target="y", penalty="lasso"),
        "pipeline, newton-cd-gram",
        lambda t: t.fit_cv_pipeline(l1_ratios=[1]),
    ),
    (
        "`Model.predict_proba`, one row",
        lambda t: t.models[0].predict_proba(t.row),
        "pipeline",
        lambda t: t.models[1].predict_proba(t.row),
    ),
    (
        "`Model.predict_proba`",
        lambda t: t.models[0].predict_proba(t.table),
        "pipeline",
        lambda t: t.models[1].predict_proba(t.table),
    ),
    (
        "`Model.evaluate`",
        lambda t: t.models[0].evaluate(t.table),
        "pipeline, metrics",
        lambda t: compute_peer_metrics(t.models[1], t.table),
    ),
    ("`Model.save` and `load`", round_trip_model, "pipeline, joblib", round_trip_joblib),
    (
        "`Model.summary`",
        lambda t: str(t.models[0].summary()),
        "statsmodels",
        lambda t: str(t.logit.summary()),
    ),
    (
        "`Model.predictions`, with intervals",
        lambda t: t.models[0].predictions(t.table, intervals=True),
        "statsmodels",
        lambda t: t.logit.get_prediction(t.table).summary_frame(),
    ),
    (
        "`marginal_effects`",
        lambda t: ogive.marginal_effects(t.models[0], t.table),
        "statsmodels",
        lambda t: t.logit.get_margeff(),
    ),
    (
        "`compute_margins`, 3 levels",
        lambda t: ogive.compute_margins(t.models[0], t.table, at={"plan": PLANS}),
        "statsmodels",
        lambda t: [t.logit.get_prediction(t.table.assign(plan=p), average=True).conf_int() for p in PLANS],
    ),
    (
        "`compute_contrast`",
        lambda t: ogive.compute_contrast(t.models[0], "x0 - x1"),
        "statsmodels",
        lambda t: t.logit.t_test("x0 - x1").summary_frame(),
    ),
    (
        "`tabulate_odds_ratios`",
        lambda t: ogive.tabulate_odds_ratios(t.models[0], t.table),
        "statsmodels",
        lambda t: [smf.logit(f"y ~ {c}", t.table).fit(disp=0).conf_int() for c in [*NUMBERS, *LEVELS]],
    ),
    (
        "`influence`",
        lambda t: ogive.influence(t.models[0], t.table),
        "statsmodels",
        lambda t: t.logit.get_influence().cooks_distance,
    ),
    ("`column_tests`", lambda t: ogive.column_tests(t.models[0], t.table)),
    ("`variance_inflation`", lambda t: ogive.variance_inflation(t.models[0], t.table)),
    ("`Model.explain`", lambda t: t.models[0].explain(t.table)),
    ("`Model.compute_contributions`", lambda t: t.models[0].compute_contributions(t.table)),
    ("`Model.compute_drift`", lambda t: t.models[0].compute_drift(t.table)),
    (
        "`fit` with bins, `build_scorecard`",
        lambda t: ogive.fit(t.table, target="y", bins="auto").build_scorecard(),
    ),
    ("`Model.to_sql`", lambda t: t.models[0].to_sql()),
    ("`Model.to_onnx`", lambda t: t.models[0].to_onnx()),
    ("`write_report`", lambda t: write_report(t.models[0], t.file)),
    (
        "estimator `fit`",
        lambda t: ogive.LogisticRegression().fit(t.X, t.y),
        "newton-cholesky",
        lambda t: linear_model.LogisticRegression(solver="newton-cholesky").fit(t.X, t.y),
    ),
    (
        "estimator `predict`",
        lambda t: t.estimators[0].predict(t.X),
        "scikit-learn",
        lambda t: t.estimators[1].predict(t.X),
    ),
    (
        "estimator `predict_proba`",
        lambda t: t.estimators[0].predict_proba(t.X),
        "scikit-learn",
        lambda t: t.estimators[1].predict_proba(t.X),
    ),
    (
        "estimator `fit` and `summary`",
        lambda t: str(ogive.LogisticRegression(C=np.inf).fit(t.X, t.y).summary(t.X, t.y)),
        "statsmodels",
        lambda t: str(summarize_logit(t.X, t.y)),
    ),
]


def read_memory_status(field):
    """A field of this process's status, in MB."""
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1000


def measure_peak_increase(call, small, large):
    call(small)  # Imports and compiled code are not part of the job.
    Path("/proc/self/clear_refs").write_text("5")
    before = read_memory_status("VmRSS")
    call(large)
    return read_memory_status("VmHWM") - before


def measure_memory(call_indices, directory):
    warnings.simplefilter("ignore")
    small, large = Task(SIZES[0], directory), Task(SIZES[-1], directory)
    assert large.models and large.estimators and large.logit  # Made now, so as not to be counted.
    return [[measure_peak_increase(call, small, large) for call in CALLS[k][1::2]] for k in call_indices]


def compare_times(calls, task):
    times = [best_time(partial(call, task), budget=0.05, at_least=1)[0] for call in calls]
    return " / ".join(map(duration, times)) + (f" = **{times[1] / times[0]:.1f}x**" if times[1:] else "")


def main():
    warnings.simplefilter("ignore")
    call_indices = [
        k for k, call in enumerate(CALLS) if any(word in call[0] for word in sys.argv[1:] or [""])
    ]
    with tempfile.TemporaryDirectory() as directory:
        os.environ.update(EAGER_RELEASE)
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            memory = pool.submit(measure_memory, call_indices, directory).result()
        tasks = [Task(rows, directory) for rows in SIZES]
        assert all(task.models and task.estimators and task.logit for task in tasks)
        print_header("Call", "Peer", *(f"{rows:,} rows: Ogive / peer" for rows in SIZES), "Peak MB")
        for k, peaks in zip(call_indices, memory):
            title, calls, peer_name = CALLS[k][0], CALLS[k][1::2], "".join(CALLS[k][2:3])
            for call in calls:
                call(tasks[0])  # Imports and compiled code are not part of the job.
            cells = [compare_times(calls, task) for task in tasks]
            print_row(title, peer_name, *cells, " / ".join(f"{peak:.0f}" for peak in peaks))


if __name__ == "__main__":
    main()
