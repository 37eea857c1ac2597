"""Running specs on Ray. No other package imports it, and this one does only once there is work."""

from raycl.orchestration.runner import Runner

__all__ = ["Runner"]
