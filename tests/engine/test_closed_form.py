import numpy as np
import pytest
import torch
from runs import trained
from sklearn.covariance import oas
from sklearn.linear_model import Ridge
from sklearn.neighbors import NearestCentroid

pytestmark = pytest.mark.filterwarnings("ignore:self.within_class_std_dev_")


def scores_and_data(**settings):
    run = trained(stream="split", dataset="digits", classes_per_task=3, **settings)
    x, y, x_test, y_test = run.feed.data.arrays
    x, x_test = (np.float64(np.float32(a.reshape(len(a), -1)) / np.float32(255)) for a in (x, x_test))
    scores = run.cell.method.predict(run.net, run.feed.test(0, torch.arange(len(y_test))), run.state)
    assert run.steps == 0
    assert not {"lr", "epochs", "network", "hidden", "writer"} & run.cell.settings.keys()
    return scores.numpy(), x, y, x_test


def test_ncm_is_scikit_learns():
    scores, x, y, x_test = scores_and_data(method="ncm")
    assert np.array_equal(scores.argmax(1), NearestCentroid().fit(x, y).predict(x_test))


def test_ridge_is_scikit_learns():
    scores, x, y, x_test = scores_and_data(method="ridge", penalty=3)
    expected = Ridge(alpha=3, fit_intercept=False).fit(x, np.eye(10)[y]).predict(x_test)
    np.testing.assert_allclose(scores, expected, atol=1e-9)


def by_task(**settings):
    """A run's scores and test inputs, and each task's training rows in the order that it met them."""
    run = trained(stream="split", dataset="digits", classes_per_task=3, **settings)
    batch, rows = run.feed.test(0, torch.arange(60)), [next(run._view(n).batches(9999)) for n in range(4)]
    scores = run.cell.method.predict(run.net, batch, run.state).numpy()
    return (
        scores,
        batch.x.double().numpy(),
        [(each.x.double().numpy(), each.y.numpy()) for each in rows],
        run.state,
    )


def unit(x):
    return x / np.linalg.norm(x, axis=-1, keepdims=True)


def test_ncm_by_cosine():
    scores, x, y, x_test = scores_and_data(method="ncm", distance="cosine")
    np.testing.assert_allclose(
        scores, unit(x_test) @ unit(np.stack([x[y == c].mean(0) for c in range(10)])).T
    )


@pytest.mark.parametrize("blur", [0, 0.3])
def test_slda(blur):
    scores, x_test, ((x, y), *later), _ = by_task(method="slda", shrinkage=0.01, blur=blur)
    counts = np.bincount(y, minlength=10)
    means = np.eye(10)[y].T @ x / counts.clip(1)[:, None]
    sigma, n = oas(x - means[y], assume_centered=True)[0], len(y)
    for row, label in (pair for x, y in later for pair in zip(x, y, strict=True)):
        d = row - means[label]
        sigma, n = (n * sigma + n / (n + 1) * np.outer(d, d)) / (n + 1), n + 1
        counts[label] += 1
        means[label] += d / counts[label]
    weights = np.linalg.inv(0.99 * sigma + 0.01 * np.eye(64)) @ means.T
    np.testing.assert_allclose(scores, x_test @ weights - np.diag(means @ weights) / 2)


@pytest.mark.parametrize("vit", [False, True])
def test_fecam(vit):
    power, gamma2 = (1, 0) if vit else (0.5, 0.7)
    scores, x_test, tasks, _ = by_task(method="fecam", power=power, gamma1=2, gamma2=gamma2, unit_inputs=vit)
    x, y = map(np.concatenate, zip(*tasks, strict=True))
    x, x_test, eye = (unit(x) if vit else x) ** power, x_test**power, np.eye(64)
    for label in range(10):
        sigma = np.cov(x[y == label].T)
        sigma = sigma + 2 * np.diag(sigma).mean() * eye + gamma2 * sigma[eye == 0].mean() * (1 - eye)
        correlation = sigma / np.sqrt(np.outer(np.diag(sigma), np.diag(sigma)))
        d = unit(x_test) - unit(x[y == label].mean(0))
        np.testing.assert_allclose(-scores[:, label], np.diag(d @ np.linalg.inv(correlation) @ d.T))


@pytest.mark.parametrize("expansion", [30, 400], ids=["fewer than rows", "more"])
def test_ranpac(expansion):
    scores, x_test, tasks, state = by_task(method="ranpac", expansion=expansion)
    w = state["projection"].numpy()
    assert abs(w.mean()) < 0.1 and abs(w.std() - 1) < 0.1

    def fitted(x, y, penalty):
        h = (x @ w).clip(0)
        return np.linalg.solve(h.T @ h + penalty * np.eye(expansion), h.T @ np.eye(10)[y])

    (x, y), cut = tasks[-1], len(tasks[-1][1]) * 4 // 5
    errors = {
        penalty: np.square(
            (x[cut:] @ w).clip(0) @ fitted(x[:cut], y[:cut], penalty) - np.eye(10)[y[cut:]]
        ).sum()
        for penalty in 10.0 ** np.arange(-8, 9)
    }
    assert state["penalty"] == min(errors, key=errors.get)
    weights = fitted(*map(np.concatenate, zip(*tasks, strict=True)), state["penalty"].item())
    np.testing.assert_allclose(scores, (x_test @ w).clip(0) @ weights, atol=1e-8)


@pytest.mark.parametrize("columns", [1, 4])
def test_fecam_learns_one_hot_columns(columns):
    rng = np.random.default_rng(0)
    y = rng.integers(4, size=400)
    codes = np.where(rng.random((400, columns)) < 0.9, y[:, None], rng.integers(4, size=(400, columns)))
    np.savez("d.npz", x=np.eye(4)[codes].reshape(400, -1), y=y)
    assert trained(stream="split", dataset="d.npz", method="fecam", classes_per_task=4).matrix[0][0] > 0.75
