import pytest
import torch

from mmcos.nn.scan import mamba_scan, selective_scan


@pytest.mark.gpu
def test_mamba_matches_the_portable_scan():
    pytest.importorskip('mamba_ssm')
    torch.manual_seed(0)
    x, delta = torch.randn(2, 4, 6, 37), torch.rand(2, 4, 6, 37)
    inputs = x, delta, -torch.rand(4, 6, 3), torch.randn(2, 4, 3, 37), torch.randn(2, 4, 3, 37)
    inputs = [tensor.cuda().requires_grad_() for tensor in inputs]
    results = []
    for scan in (mamba_scan, selective_scan):
        out = scan(*inputs)
        results.append([out, *torch.autograd.grad(out.square().mean(), inputs)])
    torch.testing.assert_close(*results, atol=1e-3, rtol=1e-3)
