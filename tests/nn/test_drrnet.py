import copy

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from mmcos.errors import MmcosError
from mmcos.nn.drrnet import DRRNetDecoder
from mmcos.nn.drrnet.context import ZoomedConv
from mmcos.nn.drrnet.fusion import GroupFusion
from mmcos.nn.drrnet.refine import ReverseRefinement
from mmcos.nn.norm import SharedNorm

WIDTHS = (4, 6, 8, 10)
ODD = ((17, 21), (9, 11), (5, 6), (3, 3))
MODULES = ('ocm', 'mdm', 'mmf', 'grd', 'drrm')
ABLATIONS = [
    {},
    dict.fromkeys(MODULES, False),
    *({module: False} for module in MODULES),
    *({f'{module}_fusion': 'add'} for module in MODULES[:3]),
]


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def pyramid(batch=2, sizes=ODD):
    return [torch.randn(batch, width, *size) for width, size in zip(WIDTHS, sizes)]


def perturbed(module):
    """Return the module in eval mode, with no norm or frequency branch left at its neutral start."""
    for part in module.modules():
        if isinstance(part, nn.BatchNorm2d):
            for values in (part.weight, part.running_var):
                nn.init.uniform_(values, 0.5, 1.5)
            for values in (part.bias, part.running_mean):
                nn.init.normal_(values, std=0.2)
        elif isinstance(part, nn.Conv2d):
            nn.init.kaiming_normal_(part.weight, nonlinearity='linear')
        elif isinstance(part, GroupFusion):
            nn.init.uniform_(part.gamma, 0.5, 1.5)
    return module.eval()


def folded(module):
    module = copy.deepcopy(module)
    for part in list(module.modules()):
        if hasattr(part, 'fold_for_inference'):
            part.fold_for_inference()
    return module


def assert_same_function(ours, expected, leaves):
    torch.testing.assert_close(ours, expected, atol=1e-4, rtol=1e-4)
    upstream = torch.randn_like(ours)
    gradients = [torch.autograd.grad(out, leaves, upstream) for out in (ours, expected)]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)


def test_sizes_match_the_published_model():
    with torch.device('meta'):
        decoder = DRRNetDecoder((64, 128, 320, 512)).eval()
        features = [torch.empty(1, c, 96 >> i, 96 >> i) for i, c in enumerate(decoder.in_channels)]
    published = [
        *zip(([module] for module in decoder.context), (1.916, 1.752, 1.261, 1.097)),
        *zip(([module] for module in decoder.detail), (3.827, 3.671, 3.204, 3.049)),
        ([decoder.link], 0.152),
        ([decoder.rough_fusion], 1.249),
        ([decoder.rough], 2.913),
        ([decoder.deep_fusion, decoder.deep_refinement], 2.125),
        ([decoder.fusion, decoder.refinement], 2.142),
    ]
    for modules, millions in published:
        count = sum(parameter.numel() for parameter in nn.ModuleList(modules).parameters())
        assert count / 1e6 == pytest.approx(millions, abs=0.007)

    with FlopCounterMode(display=False) as counter:
        decoder(features)
    assert counter.get_total_flops() / 2e9 < 82


@pytest.mark.parametrize('settings', ABLATIONS, ids=str)
def test_every_ablation_trains_every_parameter_on_one_odd_image(settings):
    decoder = DRRNetDecoder(WIDTHS, 16, **settings)
    logits = decoder(pyramid(batch=1))
    assert [out.shape for out in logits] == [(1, 1, *size) for size in (ODD[-1], *reversed(ODD))]
    sum(out.mean() for out in logits).backward()
    for name, parameter in decoder.named_parameters():
        assert parameter.grad is not None and parameter.grad.isfinite().all(), name
    if settings:
        sizes = [sum(p.numel() for p in model.parameters()) for model in (decoder, DRRNetDecoder(WIDTHS, 16))]
        assert sizes[0] < sizes[1]


@pytest.mark.parametrize('fill', [torch.randn_like, torch.zeros_like])
def test_trains_on_one_image_whose_deepest_map_is_one_pixel(fill):
    decoder = DRRNetDecoder(WIDTHS, 8)
    features = [fill(feature) for feature in pyramid(1, ((9, 7), (4, 3), (2, 1), (1, 1)))]
    decoder(features)[-1].mean().backward()
    assert all(parameter.grad.isfinite().all() for parameter in decoder.parameters())
    assert all(module.training for module in decoder.modules())


def test_no_statistics_are_blended_between_uses():
    decoder = DRRNetDecoder(WIDTHS, 16)
    decoder(pyramid())
    norms = [module for module in decoder.modules() if isinstance(module, nn.BatchNorm2d)]
    assert {int(norm.num_batches_tracked) for norm in norms} == {1}


@pytest.mark.parametrize('size', [(1, 1), (1, 4), (2, 2), (5, 1), (7, 6)])
def test_zoomed_conv_equals_upsampling_convolving_and_downsampling(size):
    conv = ZoomedConv(3, 4)
    x = torch.randn(2, 3, *size, requires_grad=True)
    zoomed = F.conv2d(F.interpolate(x, scale_factor=2, mode='bilinear'), conv.weight, conv.bias, padding=1)
    assert_same_function(conv(x), F.interpolate(zoomed, size, mode='bilinear'), [x, conv.weight, conv.bias])


def test_group_fusion_equals_four_separate_blocks():
    fusion = perturbed(GroupFusion(12))
    x = torch.randn(2, 12, 5, 6, requires_grad=True)
    norm, first, second = fusion.spatial.norms[0], fusion.modulate[0], fusion.modulate[2]
    blocks = []
    for index in range(4):
        own = slice(3 * index, 3 * index + 3)
        spatial = F.conv2d(x[:, own], fusion.spatial.conv.weight[own], padding=1)
        statistics = (values[own] for values in (norm.running_mean, norm.running_var, norm.weight, norm.bias))
        spectrum = torch.fft.fft2(x[:, own], norm='ortho')
        hidden = F.conv2d(spectrum.abs(), first.weight[own], first.bias[own]).relu()
        weights = F.conv2d(hidden, second.weight[own], second.bias[own]).sigmoid()
        filtered = torch.fft.ifft2(spectrum * weights, norm='ortho').real
        blocks.append(F.batch_norm(spatial, *statistics).relu() + fusion.gamma[index] * filtered)
    assert_same_function(fusion(x), torch.cat(blocks, 1), [x, *fusion.parameters()])


@pytest.mark.parametrize('count', [1, 2])
def test_refinement_equals_the_form_with_expanded_priors_and_an_fft(count):
    drrm = perturbed(ReverseRefinement(8, count))
    fused = torch.randn(2, 8, 6, 7, requires_grad=True)
    priors = [torch.randn(2, 1, 6, 7, requires_grad=True) for _ in range(count)]

    joined = torch.cat([fused, *(prior.expand_as(fused) for prior in priors)], 1)
    x = drrm.stem[1](drrm.stem[0].norms[0](drrm.stem[0].conv(joined)).relu())
    spectrum = torch.fft.rfft2(x, norm='ortho')
    weights = drrm.modulate(drrm.spectral(spectrum.real)).sigmoid()
    filtered = torch.fft.irfft2(weights * spectrum, (6, 7), norm='ortho')
    attended = drrm.attend(drrm.merge(torch.cat([drrm.spatial(x), filtered], 1)))
    reverse = sum(1 - prior.sigmoid() for prior in priors) if count == 2 else 1
    expected = drrm.classify(drrm.out(torch.cat([attended, reverse * fused], 1)))
    assert_same_function(drrm(fused, priors), expected, [fused, *priors, *drrm.parameters()])


def test_folding_keeps_the_output_and_spares_per_sample_norms():
    decoder, features = perturbed(DRRNetDecoder(WIDTHS, 16)), pyramid()
    per_sample = SharedNorm(16).eval()
    per_sample.per_sample = True
    decoder.fusion.out.norms[1] = per_sample
    fast = folded(decoder)
    called = []
    for name, module in fast.named_modules():
        if isinstance(module, nn.BatchNorm2d):
            module.register_forward_hook(lambda *_, name=name: called.append(name))
    torch.testing.assert_close(fast(features), decoder(features), atol=1e-3, rtol=1e-3)
    # A gate's norm follows a product, so there is no convolution to fold it into.
    assert all('.gate.' in name or name.startswith('fusion.out.') for name in called)


@pytest.mark.parametrize(('dtype', 'tolerance'), [(torch.bfloat16, 0.05), (torch.float16, 0.01)])
def test_the_fast_path_follows_fp32(dtype, tolerance):
    decoder, features = perturbed(DRRNetDecoder(WIDTHS, 16)), pyramid()
    with torch.autocast('cpu', dtype):
        logits = folded(decoder).to(memory_format=torch.channels_last)(features)
    for ours, expected in zip(logits, decoder(features)):
        assert ours.dtype == torch.float32
        assert (ours - expected).norm() < tolerance * expected.norm()


@pytest.mark.parametrize(
    'module',
    [
        pytest.param(lambda: (GroupFusion(8), [torch.randn(2, 8, 5, 6)]), id='mmf'),
        pytest.param(
            lambda: (ReverseRefinement(8, 2), [torch.randn(2, 8, 5, 6), torch.randn(2, 2, 1, 5, 6).unbind()]),
            id='drrm',
        ),
        pytest.param(lambda: (DRRNetDecoder(WIDTHS, 8), [pyramid()]), id='decoder', marks=pytest.mark.slow),
    ],
)
def test_compiles_to_one_graph_for_training(module):
    module, inputs = module()
    perturbed(module).train()
    results = []
    for run in (torch.compile(module, fullgraph=True, backend='aot_eager'), module):
        torch.manual_seed(0)
        loss = sum(out.square().mean() for out in run(*inputs))
        results.append([loss, *torch.autograd.grad(loss, list(module.parameters()))])
    torch.testing.assert_close(*results, atol=1e-3, rtol=1e-3)


@pytest.mark.slow
def test_exports_with_standard_operators_and_a_dynamic_batch():
    onnxruntime = pytest.importorskip('onnxruntime')
    decoder = folded(perturbed(DRRNetDecoder(WIDTHS, 8)))
    shapes = ([{0: torch.export.Dim('batch')}] * 4,)
    model = torch.onnx.export(decoder, (pyramid(),), dynamo=True, dynamic_shapes=shapes).model_proto
    assert {node.domain for node in model.graph.node} == {''}
    session = onnxruntime.InferenceSession(model.SerializeToString())
    for batch in (1, 3):
        features = pyramid(batch)
        logits = session.run(None, {i.name: x.numpy() for i, x in zip(session.get_inputs(), features)})
        torch.testing.assert_close([torch.tensor(x) for x in logits], decoder(features), atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize(
    ('settings', 'fix'),
    [
        (dict(in_channels=(4, 6, 8)), r'in_channels=\[64'),
        (dict(in_channels=4), r'in_channels=\[64'),
        (dict(channels=20), 'multiple of 8'),
        (dict(mdm_fusion='sum'), "mdm_fusion must be 'cat' or 'add'"),
        (dict(in_channels=(4, 6, 8, 12)), r'gives \[4, 6, 8, 10\]'),
    ],
)
def test_wrong_settings_name_the_fix(settings, fix):
    with pytest.raises(MmcosError, match=fix):
        DRRNetDecoder(**{'in_channels': WIDTHS, 'channels': 8, **settings})(pyramid())
