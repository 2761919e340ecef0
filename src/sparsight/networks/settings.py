"""The settings of the learned methods. Nothing here imports torch."""

from sparsight.instruments.transform import TransformSettings


class WienerNetSettings(TransformSettings):
    pass
