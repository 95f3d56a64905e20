"""Linear operators that say how an image was measured, for `Reconstructor`."""

from .base import Operator
from .blur import Blur
from .downsample import Downsample
from .foreign import check_operator
from .fourier import FourierSampling
from .radon import Radon

__all__ = ["Blur", "Downsample", "FourierSampling", "Operator", "Radon", "check_operator"]
