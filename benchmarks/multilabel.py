"""Time `MultiLabelLogisticRegression` beside scikit-learn's `OneVsRestClassifier` on delicious (983 labels).

    OGIVE_DATA=DIRECTORY python benchmarks/multilabel.py [--stride 1]

The peers fit every `stride`-th label on all cores, and their time is scaled to all labels. Each has the
loosest tolerance that brings the summed objective within 1e-6 of the optimum.
"""

import argparse
import warnings

import numpy as np
import scipy.sparse as sp
from contestants import objective
from sklearn.datasets import load_svmlight_file
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import MultiLabelBinarizer
from timing import best_time, duration, print_header, print_row
from workloads import Problem, get_data_path

from ogive import MultiLabelLogisticRegression

PEERS = {
    "liblinear": {"solver": "liblinear", "tol": 1e-4, "intercept_scaling": 30},
    "lbfgs": {"solver": "lbfgs", "tol": 1e-6, "max_iter": 10_000},
    "default call": {},
}


def sum_objectives(X, Y, coefs, intercepts):
    return sum(objective(Problem(X, y), *fit) for y, *fit in zip(Y.T, coefs, intercepts, strict=True))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stride", type=int, default=1)
    stride = parser.parse_args().stride
    X, labels = load_svmlight_file(get_data_path("delicious.libsvm.gz"), multilabel=True)
    X = sp.csr_matrix((X.data, X.indices.astype(np.int32), X.indptr.astype(np.int32)), X.shape)
    Y = MultiLabelBinarizer().fit_transform(labels)
    sample = Y[:, ::stride]

    MultiLabelLogisticRegression().fit(X, Y[:, :16])  # compiles, or loads the cache
    seconds, model = best_time(lambda: MultiLabelLogisticRegression().fit(X, Y), at_least=1)
    optimum = sum_objectives(X, sample, model.coef_[::stride], model.intercept_[::stride])
    print_header("Fit", "Time", "Objective over Ogive's", "Speed-up")
    print_row("Ogive", duration(seconds), "", "")
    for name, options in PEERS.items():
        peer = OneVsRestClassifier(LogisticRegression(**options), n_jobs=-1)
        with warnings.catch_warnings(action="ignore"):
            peer.fit(X[:500], Y[:500, Y[:500].any(axis=0)][:, :8])  # starts the workers
            peer_seconds = (
                best_time(lambda peer=peer: peer.fit(X, sample), at_least=1)[0] * Y.size / sample.size
            )
        fits = zip(*((each.coef_, each.intercept_) for each in peer.estimators_))
        excess = sum_objectives(X, sample, *fits) / optimum - 1
        print_row(name, duration(peer_seconds), f"{excess:.0e}", f"{peer_seconds / seconds:.1f}x")


if __name__ == "__main__":
    main()
