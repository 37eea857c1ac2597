import pytest

from raycl.engine import machine


@pytest.fixture(autouse=True)
def as_in_a_pack():
    with machine.configured():
        yield
