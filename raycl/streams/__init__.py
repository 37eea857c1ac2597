"""Streams: how a data set becomes a sequence of tasks, and the protocol that goes with it."""

from raycl.streams import general, prioritized_replay, combined_replay, dark_experience  # noqa: F401, I001
from raycl.streams.base import Stream, Task, TaskData, stream

__all__ = ["Stream", "Task", "TaskData", "stream"]
