"""Filtering in the frequency domain, with real matrix products in place of an FFT.

Complex tensors have no bf16, and stop torch.compile's training path and ONNX export. At the sizes of feature
maps, a product with the Fourier matrix is cheap and has none of these limits.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor


def filter_spectrum(x: Tensor, weigh: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
    """Return `irfft2(weigh(s.real, s.imag) * s)` for the spectrum `s = rfft2(x)`, both orthonormal.

    Args:
        x: (B, C, H, W) features of any range.
        weigh: maps the real and imaginary parts, each (B, C, H, W // 2 + 1), to real weights of that shape.

    Returns:
        (B, C, H, W) features, laid out channels-last.
    """
    batch, channels, height, width = x.shape
    bins = width // 2 + 1
    along_width = _real_transform(width, x.device).to(x.dtype)
    along_height = _complex_transform(height, x.device).to(x.dtype)

    # With channels last, both products read their operand where it lies: nothing is transposed.
    rows = along_width @ x.permute(0, 2, 3, 1)
    spectrum = along_height @ rows.reshape(batch, 2 * height, bins * channels)
    spectrum = spectrum.reshape(batch, 2, height, bins, channels)

    real, imaginary = spectrum.permute(0, 1, 4, 2, 3).unbind(1)
    spectrum = spectrum * weigh(real, imaginary).permute(0, 2, 3, 1).unsqueeze(1)

    rows = along_height.T @ spectrum.reshape(batch, 2 * height, bins * channels)
    inverse = along_width.T * _multiplicity(width, x.device).to(x.dtype).repeat(2)
    return (inverse @ rows.reshape(batch, height, 2 * bins, channels)).permute(0, 3, 1, 2)


def amplitude(real: Tensor, imaginary: Tensor) -> Tensor:
    """Return the modulus of a spectrum, given as two tensors of one shape and any range."""
    # Squares overflow fp16, and the root has no gradient at zero.
    power = real.float().square() + imaginary.float().square()
    return (power + 1e-12).sqrt().to(real.dtype)


def _waves(bins: int, size: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """Return the real and imaginary parts of the first `bins` rows of the orthonormal Fourier matrix."""
    index = torch.arange(size, device=device)
    # Whole turns are removed in integers, so that large sizes lose no precision.
    angle = (index[:bins, None] * index % size).float() * (-2 * math.pi / size)
    return angle.cos() * size**-0.5, angle.sin() * size**-0.5


def _real_transform(size: int, device: torch.device) -> Tensor:
    """Return the matrix from a real signal to its half spectrum: real parts, then imaginary parts."""
    return torch.cat(_waves(size // 2 + 1, size, device))


def _complex_transform(size: int, device: torch.device) -> Tensor:
    """Return the orthogonal matrix from (real, imaginary) pairs to real parts, then imaginary parts."""
    cos, sin = _waves(size, size, device)
    return torch.cat([torch.stack([cos, -sin], -1), torch.stack([sin, cos], -1)]).flatten(1)


def _multiplicity(size: int, device: torch.device) -> Tensor:
    """Return how many bins of the full spectrum each bin of the half spectrum stands for: 1 or 2."""
    return 1 + (2 * torch.arange(size // 2 + 1, device=device) % size != 0).float()
