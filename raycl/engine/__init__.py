"""Training. It needs torch, but not Ray. Start with loop.py."""

from raycl.engine.pack import run_pack

__all__ = ["run_pack"]
