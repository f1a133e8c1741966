"""A loopback site with simulated changes, and agent files that watch it."""

from theseus.demo.data import DemoData, House
from theseus.demo.site import DemoSite

__all__ = ["DemoData", "DemoSite", "House"]
