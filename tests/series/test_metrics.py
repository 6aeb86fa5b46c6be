import pytest
import torch
import toys
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest
from sklearn.metrics import f1_score, roc_auc_score

from feint.series import metrics


@given(st.integers(0, 999), st.sampled_from([2, 3, 7]), st.booleans())
def test_f1_is_scikit_learns(seed, classes, multilabel):
    shape, top = ((2, 40, classes), 2) if multilabel else ((2, 40), classes)
    y, predicted = torch.randint(top, shape, generator=torch.Generator().manual_seed(seed))
    average = "binary" if classes == 2 and not multilabel else "macro"
    assert metrics.f1(y, predicted, classes) == pytest.approx(f1_score(y, predicted, average=average))


@given(st.integers(0, 999))
def test_auc_is_scikit_learns_with_ties(seed):
    scores = torch.randint(6, (30,), generator=torch.Generator().manual_seed(seed)).float()
    assert metrics.auc(scores[:12], scores[12:]) == pytest.approx(roc_auc_score(torch.arange(30) >= 12, scores))


@given(st.integers(0, 20))
def test_intervals_are_scipys(hits):
    expected = binomtest(hits, 20).proportion_ci(method="wilson")
    assert metrics.interval(torch.arange(20) < hits) == pytest.approx(tuple(expected), abs=1e-6)


def test_the_papers_scores_on_a_worked_case():
    y, predicted = torch.tensor([0, 0, 1, 1]), torch.tensor([1, 0, 1, 0])
    scores = metrics.paper_scores(y, predicted, 2, torch.zeros(4).bool(), torch.tensor([1, 0, 0, 0]).bool())
    assert (scores.efficiency, scores.concealability, scores.successfulness) == pytest.approx((0.5, 0.6, 6 / 11))


def test_the_class_gap_is_the_standardised_distance_to_another_class():
    data = toys.data(classes=3)
    std = data.train.x.std((0, 2), correction=0)[:, None]
    between = torch.cdist((data.test.x / std).flatten(1).double(), (data.train.x / std).flatten(1).double()).float()
    expected = between.masked_fill(data.test.y[:, None] == data.train.y, torch.inf).amin(1)
    torch.testing.assert_close(metrics.TrainStats(data.train).gap(data.test.x, data.test.y), expected)


def test_distances_skip_what_either_series_lacks():
    x, others = torch.tensor([[[1, 1, 1, 1, torch.nan]]]), torch.tensor([[[2, 2, torch.nan, torch.nan, 9]]])
    assert metrics.distances(x, others).item() == pytest.approx(2)


def test_no_change_is_small_where_the_gap_is_zero():
    data = toys.data()
    stats, x = metrics.TrainStats(data.train), data.train.x[:2]
    gap = stats.gap(x, 1 - data.train.y[:2])
    assert stats.relative_size(x, x + torch.tensor([0, 0.01])[:, None, None], gap).tolist() == [0, torch.inf]
