"""From a sweep file to run specs, to what is missing, to packs."""

from raycl.sweep.expand import Selection, Sweep, load
from raycl.sweep.plan import Plan

__all__ = ["Plan", "Selection", "Sweep", "load"]
