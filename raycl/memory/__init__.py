"""Writers: which samples a replay memory keeps."""

from raycl.memory import ring, reservoir, prioritized, class_balanced, task_balanced, herding  # noqa: F401, I001
from raycl.memory.base import Memory, Offer, Writer, writer

__all__ = ["Memory", "Offer", "Writer", "writer"]
