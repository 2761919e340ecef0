"""Point sources between pixels.

No non-negative pixels add up to one, so a fit to a bright one lays a false pedestal under it, to dig into. Once it is
blurred by about a pixel, a point anywhere is a sum of non-negative pixels, with the same flux and centre.
"""

import numpy as np

# In square pixels. A point half way between two has 0.25.
BLUR_VARIANCE = 0.4


def pixel_blur(uv: np.ndarray) -> np.ndarray:
    """The factor on each visibility, (M,), that blurs the sky in this way."""
    return np.exp(-BLUR_VARIANCE / 2 * np.einsum("ij,ij->i", uv, uv))
