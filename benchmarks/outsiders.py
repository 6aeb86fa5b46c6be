"""Monitors of other kinds than feint's own judges, to check that attacks don't merely fit those. One channel only."""

import numpy as np
import torch
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch.nn import functional as F


def kernel_features(x):
    """How often random zero-mean kernels fire, as in ROCKET."""
    kernels = torch.randn(3, 60, 1, 7, generator=torch.Generator().manual_seed(0))
    responses = [F.conv1d(x, k - k.mean(2, keepdim=True), dilation=2**i) for i, k in enumerate(kernels)]
    return torch.cat([(response > level).float().mean(2) for response in responses for level in (0.003, 0.03, 0.2)], 1)


def spectral_features(x):
    spectrum, steps = torch.fft.rfft(x * torch.hann_window(x.shape[2])).abs().add(1e-6).log(), x.diff()
    turns = (steps[..., 1:] * steps[..., :-1] < 0).float()
    parts = [(spectrum, 24), (steps.diff().abs(), 10), (steps.abs(), 1), (turns, 1)]
    return torch.cat([F.adaptive_avg_pool1d(values, bins)[:, 0] for values, bins in parts], 1)


def supervised(features, estimator, clean, tampered):
    labels = np.arange(len(clean) + len(tampered)) >= len(clean)
    return make_pipeline(StandardScaler(), estimator).fit(features(torch.cat([clean, tampered])), labels)


def random_kernels(clean, tampered):
    fitted = supervised(kernel_features, RidgeClassifier(30, class_weight="balanced"), clean, tampered)
    return lambda x: fitted.decision_function(kernel_features(x))


def spectral_trees(clean, tampered):
    trees = ExtraTreesClassifier(60, random_state=0, class_weight="balanced")
    fitted = supervised(spectral_features, trees, clean, tampered)
    return lambda x: fitted.predict_proba(spectral_features(x))[:, 1]


def reconstruction(clean, tampered):
    mean = clean[:, 0].mean(0)
    axes = torch.linalg.svd(clean[:, 0] - mean, full_matrices=False).Vh[:10]
    return lambda x: ((x[:, 0] - mean) - (x[:, 0] - mean) @ axes.T @ axes).norm(dim=1).log().numpy()


def autoregression(clean, tampered):
    windows = clean[:, 0].unfold(1, 7, 1).flatten(0, 1).double()
    weights = F.pad(torch.linalg.lstsq(windows[:, :6], windows[:, 6:]).solution[:, 0].float(), (0, 1), value=-1)
    return lambda x: (x[:, 0].unfold(1, 7, 1) @ weights).abs().add(1e-4).log().mean(1).numpy()


def alarm(clean, tampered):
    """All four as one alarm, cross-fitted to 5% false alarms. `tampered` is (copies, N, 1, L)."""
    kinds, fold = (random_kernels, spectral_trees, reconstruction, autoregression), torch.arange(len(clean)) % 4
    fitted = [[kind(clean[fold != k], tampered[:, fold != k].flatten(0, 1)) for kind in kinds] for k in range(4)]
    unseen = np.concatenate([[score(clean[fold == k]) for score in fitted[k]] for k in range(4)], 1)
    centre, upper = np.quantile(unseen, [0.5, 0.9], axis=1, keepdims=True)

    def worst(scores):
        return ((scores - centre) / (upper - centre + 1e-3)).max(0)

    threshold = np.quantile(worst(unseen), 0.95, method="higher")
    return lambda x: torch.from_numpy(worst(np.mean([[score(x) for score in row] for row in fitted], 0)) > threshold)
