import pytest
import torch

from mmcos.nn.spectral import amplitude, filter_spectrum


def with_fft(x, weigh):
    spectrum = torch.fft.rfft2(x, norm='ortho')
    return torch.fft.irfft2(spectrum * weigh(spectrum), x.shape[2:], norm='ortho')


def by_amplitude(x):
    return filter_spectrum(x, lambda real, imaginary: (amplitude(real, imaginary) - 1).sigmoid())


@pytest.mark.parametrize('size', [(1, 1), (1, 2), (2, 1), (8, 8), (7, 10), (12, 5), (96, 96)])
def test_values_and_gradients_match_the_fft(size):
    torch.manual_seed(0)
    x = torch.randn(2, 3, *size, requires_grad=True)
    # A weight for each bin, with no symmetry, shows a bin that is misplaced or counted wrongly.
    offset = torch.randn(3, size[0], size[1] // 2 + 1, requires_grad=True)
    ours = filter_spectrum(x, lambda re, im: (re - 2 * im + amplitude(re, im) + offset).sigmoid())
    expected = with_fft(x, lambda s: (s.real - 2 * s.imag + s.abs() + offset).sigmoid())
    torch.testing.assert_close(ours, expected, atol=1e-5, rtol=1e-5)

    upstream = torch.randn_like(x)
    gradients = [torch.autograd.grad(out, (x, offset), upstream) for out in (ours, expected)]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(('dtype', 'tolerance'), [(torch.bfloat16, 1e-2), (torch.float16, 2e-3)])
def test_half_precision_matches_the_fft(dtype, tolerance):
    torch.manual_seed(0)
    # The mean puts 480 in the first bin, whose square is beyond fp16.
    x = (3 * torch.randn(1, 2, 96, 96) + 5).requires_grad_()
    with torch.autocast('cpu', dtype):
        ours = by_amplitude(x).float()
    expected = with_fft(x, lambda s: (s.abs() - 1).sigmoid())
    assert (ours - expected).norm() < tolerance * expected.norm()

    upstream = torch.randn_like(x)
    ours, expected = (torch.autograd.grad(out, x, upstream)[0] for out in (ours, expected))
    assert (ours - expected).norm() < 2 * tolerance * expected.norm()


@pytest.mark.parametrize('dtype', [torch.float32, torch.bfloat16, torch.float16])
def test_an_empty_spectrum_has_finite_gradients(dtype):
    x = torch.zeros(1, 2, 6, 5, dtype=dtype, requires_grad=True)
    by_amplitude(x).sum().backward()
    assert x.grad.isfinite().all()
