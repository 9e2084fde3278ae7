import numpy as np
import pytest
import scipy.sparse as sp
import statsmodels.api as sm
from numpy.testing import assert_allclose

from ogive.backends import as_design_matrix, build_design_matrix
from ogive.data import Partition
from ogive.errors import InputError
from ogive.families import get_family
from ogive.inference import InferenceOptions, run_inference

KINDS = [{}, {"se": "hc0"}, {"se": "hc1"}, {"clustered": True}, {"clustered": True, "se": "hc1"}]
FIRTH = [{"method": "firth"}, {"method": "firth", "se": "hc1"}]
CASES = [(classes, kind) for classes in (2, 3) for kind in [*KINDS, {"intervals": "profile"}]]
CASES += [(2, kind) for kind in FIRTH]


def make_partition(X, y, weights=None, cluster=None, offset=None):
    tags = {"cluster": np.arange(len(y)) % 37 * 10**15 if cluster is None else cluster}
    return Partition(
        as_design_matrix(X), y, weights, offset, family=get_family(max(2, int(y.max()) + 1)), tags=tags
    )


def assert_same(result, expected, rtol=1e-7):
    for name in "coef", "se", "log_likelihood", "null_log_likelihood", "observations":
        assert_allclose(getattr(result, name), getattr(expected, name), rtol=rtol, err_msg=name)
    for name in "low", "high", "p":
        assert_allclose(getattr(result, name), getattr(expected, name), rtol=1e-5, err_msg=name)


def test_two_by_two_table_with_rare_events():
    counts = np.array([12, 2e11, 5, 8e11])
    result = run_inference(make_partition(np.array([[1.0], [1], [0], [0]]), np.array([1.0, 0, 1, 0]), counts))
    assert result.coef[0, 0] == pytest.approx(np.log(12 * 4 / 5), rel=1e-9)
    assert result.se[0, 0] == pytest.approx(np.sqrt((1 / counts).sum()), rel=1e-7)


@pytest.mark.parametrize("classes", [2, 4])
def test_against_statsmodels(simulate_data, classes):
    X, y = simulate_data(0, classes=classes)
    peer = sm.MNLogit(y, sm.add_constant(X, prepend=False)).fit(disp=0, tol=1e-13)
    rows = make_partition(X, y)
    result = run_inference(rows)
    assert_allclose(result.coef, peer.params, rtol=1e-8)
    assert_allclose(result.se, peer.bse, rtol=1e-7)
    assert_allclose(result.p, peer.pvalues, rtol=1e-5)

    scores, bread = peer.model.score_obs(peer.params.ravel("F")), peer.cov_params()
    summed = np.array([scores[rows.tags["cluster"] == g].sum(axis=0) for g in set(rows.tags["cluster"])])
    for options, meat in [
        (InferenceOptions(se="hc0"), scores.T @ scores),
        (InferenceOptions(clustered=True), summed.T @ summed * 37 / 36),
    ]:
        assert_allclose(
            run_inference(rows, options).se.ravel("F"), np.diag(bread @ meat @ bread) ** 0.5, rtol=1e-7
        )


@pytest.mark.parametrize("intercept", [True, False])
def test_offset(simulate_data, intercept):
    X, y = simulate_data(1)
    offset = np.linspace(-1, 2, len(y))
    Z = sm.add_constant(X, prepend=False) if intercept else X
    peer = sm.GLM(y, Z, sm.families.Binomial(), offset=offset).fit(tol=1e-13)
    result = run_inference(make_partition(X, y, offset=offset), InferenceOptions(intercept=intercept))
    assert_allclose(result.coef[: Z.shape[1], 0], peer.params, rtol=1e-8)
    assert_allclose(result.se[: Z.shape[1], 0], peer.bse, rtol=1e-6)
    null = peer.llnull if intercept else (y * offset - np.logaddexp(0, offset)).sum()
    assert result.null_log_likelihood == pytest.approx(null)


@pytest.mark.parametrize(("classes", "kind"), CASES)
def test_frequency_weights_equal_repeated_rows(simulate_data, classes, kind):
    X, y = simulate_data(2, classes=classes)
    counts, cluster = np.random.default_rng(0).integers(0, 4, len(y)), np.arange(len(y)) % 40
    X[counts == 0] = 1e12
    repeated = make_partition(X.repeat(counts, 0), y.repeat(counts), None, cluster.repeat(counts))
    assert_same(
        run_inference(make_partition(X, y, counts, cluster), InferenceOptions(**kind)),
        run_inference(repeated, InferenceOptions(**kind)),
    )


@pytest.mark.parametrize("kind", KINDS + FIRTH)
def test_grouped_counts_equal_one_row_per_trial(kind):
    rng = np.random.default_rng(3)
    X, trials = rng.standard_normal((30, 2)), rng.integers(1, 9, 30)
    events = rng.binomial(trials, 0.4)
    y = np.concatenate([np.arange(n) < k for n, k in zip(trials, events)]).astype(float)
    single = make_partition(X.repeat(trials, 0), y, None, np.arange(30).repeat(trials))
    grouped = make_partition(X, events / trials, trials, np.arange(30))
    assert_same(
        run_inference(grouped, InferenceOptions(**kind)), run_inference(single, InferenceOptions(**kind))
    )


@pytest.mark.parametrize(("classes", "kind"), CASES)
def test_invariance_to_storage_row_order_and_partitioning(simulate_data, split_partitions, classes, kind):
    X, y = simulate_data(4, classes=classes)
    rows, options = make_partition(X, y), InferenceOptions(**kind)
    expected = run_inference(rows, options)
    assert_same(run_inference(make_partition(sp.csc_array(X), y), options), expected)
    assert_same(
        run_inference(rows.select_rows(np.random.default_rng(0).permutation(len(y))), options), expected
    )
    coded = build_design_matrix(np.asfortranarray(X[:, :-1]), None, X[:, -1:].astype(np.int32) - 1, [1])
    assert_same(run_inference(split_partitions(make_partition(coded, y)), options), expected)


@pytest.mark.parametrize("store", [np.array, sp.csr_array])
@pytest.mark.parametrize(("classes", "kind"), CASES)
def test_invariance_to_column_scale_and_shift(simulate_data, store, classes, kind):
    X, y = simulate_data(5, classes=classes)
    X = np.round(X * 64)  # So that shifting loses nothing.
    scale = np.array([2.0**-40, 2.0**35, 1, -1])
    moved = run_inference(
        make_partition(store((X + [5000, -30, 1.7e12, 0]) * scale), y), InferenceOptions(**kind)
    )
    plain = run_inference(make_partition(X, y), InferenceOptions(**kind))
    assert_allclose(moved.coef[:-1] * scale[:, None], plain.coef[:-1], rtol=1e-7)
    assert_allclose(moved.z[:-1] * np.sign(scale)[:, None], plain.z[:-1], rtol=1e-7)
    assert_allclose(moved.high[:3] * scale[:3, None], plain.high[:3], rtol=1e-5)


@pytest.mark.parametrize("method", ["ml", "firth"])
def test_invariance_to_scale_of_sampling_weights(simulate_data, method):
    X, y = simulate_data(6)
    weights, options = (
        np.random.default_rng(0).lognormal(size=len(y)),
        InferenceOptions(method=method, sampling=True),
    )
    small, large = (run_inference(make_partition(X, y, weights * factor), options) for factor in (1e-9, 1e6))
    assert_allclose([small.coef, small.se], [large.coef, large.se], rtol=1e-7)
    assert (small.se_kind, small.observations) == ("hc0", len(y))


@pytest.mark.parametrize("factors", [[0.5, 7.0], [3.0, 1.0, 20.0]])
def test_class_weights_act_as_sampling_weights_on_repeated_rows(simulate_data, factors):
    X, y = simulate_data(7, classes=len(factors))
    counts, each = np.arange(len(y)) % 3 + 1, np.take(factors, y.astype(int))
    repeated = make_partition(X.repeat(counts, 0), y.repeat(counts), each.repeat(counts))
    result = run_inference(
        make_partition(X, y, counts * each), InferenceOptions(class_weight=factors, se="hc1")
    )
    assert_same(result, run_inference(repeated, InferenceOptions(sampling=True, se="hc1")))


def test_sandwich_error_of_separated_level_is_near_model_based(simulate_data):
    X, y = simulate_data(8)
    y[X[:, -1] == 1] = 0
    model, robust = (
        run_inference(make_partition(X, y), InferenceOptions(se=se, intervals="wald"))
        for se in ("model", "hc0")
    )
    assert_allclose(robust.se, model.se, rtol=0.25)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"se": "model", "sampling": True}, "sampling weights"),
        ({"se": "model", "class_weight": [1, 2]}, "class weights"),
        ({"intervals": "profile", "clustered": True}, "clusters"),
        ({"level": 95}, "between 0 and 1"),
    ],
)
def test_invalid_options_are_rejected(options, message):
    with pytest.raises(InputError, match=message):
        InferenceOptions(**options)


def test_one_cluster_is_refused(simulate_data):
    X, y = simulate_data(9)
    with pytest.raises(InputError, match="two clusters"):
        run_inference(make_partition(X, y, cluster=np.zeros(len(y), int)), InferenceOptions(clustered=True))
