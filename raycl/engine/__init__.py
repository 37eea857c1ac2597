"""The one training loop. It needs torch, but not Ray."""

from raycl.engine.pack import run_pack

__all__ = ["run_pack"]
