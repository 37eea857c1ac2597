"""The battery that every method, writer, network and stream must pass. It needs torch, but not Ray."""

from raycl.conformance.battery import Finding, components, examine

__all__ = ["Finding", "components", "examine"]
