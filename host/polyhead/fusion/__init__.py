"""Combining the decoders' logits into labels."""

from polyhead.fusion.labels import fuse_maps
from polyhead.fusion.maps import LogitMap, entropy_map
from polyhead.fusion.rules import METHODS, fuse

__all__ = ["METHODS", "LogitMap", "entropy_map", "fuse", "fuse_maps"]
