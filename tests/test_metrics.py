import pytest

from raycl.metrics import accuracy, forgetting


def test_the_worked_example():
    rows = [[0.6], [0.8, 0.7], [0.5, 0.9, 0.9]]
    assert forgetting(rows) == pytest.approx(0.05)  # task 1 fell from its best, 0.8; task 2 rose by 0.2
    assert accuracy(rows) == pytest.approx(2.3 / 3)


def test_two_tasks_are_not_clipped():
    assert forgetting([[0.9], [0.6, 0.8]]) == pytest.approx(0.3)
    assert forgetting([[0.5], [0.6, 0.8]]) == pytest.approx(-0.1)


def test_one_task_has_no_forgetting():
    assert forgetting([[0.9]]) is None
    assert accuracy([[0.9]]) == 0.9
