"""What the engine has to tell the user when runs leave the fast way. It needs no torch."""

import logging
from typing import NamedTuple


class Notice(NamedTuple):
    subject: str  # a part's name, or the GPU
    text: str


class Notices:
    """Logs the first notice about each subject."""

    def __init__(self) -> None:
        self._told: set[str] = set()

    def __call__(self, notice: Notice) -> None:
        if notice.subject not in self._told:
            self._told.add(notice.subject)
            logging.getLogger("raycl").warning("%s", notice.text)


class DeviceLostError(RuntimeError):
    """This process cannot use its GPU any more. The runs that it has left need a new one."""
