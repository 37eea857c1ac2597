"""From a sweep file to run specs, to what is missing, to packs."""

from raycl.sweep.expand import Sweep, load
from raycl.sweep.plan import Plan
from raycl.sweep.selection import Selection

__all__ = ["Plan", "Selection", "Sweep", "load"]
