"""`LearnedMethod`: what training may ask of a method."""

from torch import nn

from sparsight.methods.base import Method


class LearnedMethod(Method):
    """A method with weights. Those in `network` may be shared among instruments."""

    network: nn.Module
