"""The GPU's path on fake CUDA tensors."""

import sys

import pytest

from tests import tiny

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != 'linux', reason="opens Linux's libtorch")]
ROOM = 7  # GiB that an 8 GB card has left, beside CUDA's own and a desktop's


def pretend(*arguments):
    result = tiny.run_python(tiny.REPO / 'tests/pretend_gpu.py', *arguments)
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_captured_regions_stay_on_the_card():
    assert pretend('sound', 'nun_pvtv2_cod10k', 'drrnet_dinov2-s_custom').count('are sound') == 2


def test_the_default_recipes_fit_a_small_card_without_bf16():
    recipes = ['drrnet_dinov2-s_custom', 'drrnet_dinov2-b_custom+teacher', 'nun_dinov2-b_custom']
    recipes += ['nun_dinov2-s_custom', 'baseline_dinov2-s_custom-tiled', 'nun_dinov2-s_custom-tiled']
    assert pretend('fits', ROOM, 'fp32', *recipes).count('images at once, rec') == len(recipes)
