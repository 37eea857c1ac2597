import numpy as np
import pytest
import torch
from runs import trained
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
