"""Networks and optimizers, and the `Net` through which a method uses them."""

from raycl.models.net import Net
from raycl.models.networks import Network, network
from raycl.models.optimizers import SGD, Optimizer, optimizer

__all__ = ["SGD", "Net", "Network", "Optimizer", "network", "optimizer"]
