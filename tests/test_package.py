"""The package as users install and import it."""

import json
import shutil
import subprocess
import sys
import sysconfig
import venv

import pytest

from tests import tiny


def test_help_and_import_load_nothing_heavy():
    code = "import sys; from mmcos.cli import main\ntry: main(['--help'])\nfinally: print(*sys.modules)"
    assert not {'torch', 'numpy', 'cv2', 'mmengine'} & set(tiny.run_python('-c', code).stdout.split())


def test_importing_mmcos_makes_mmseg_importable_with_clear_errors_for_compiled_ops():
    code = (
        'import mmcos, mmseg.apis, mmpretrain.models, mmcv.ops, torch\n'
        'from mmengine.utils.dl_utils import mmcv_full_available\n'
        'assert not mmcv_full_available()\n'
        'mmcv.ops.nms(torch.ones(1, 4), torch.ones(1), 0.5)'
    )
    assert 'nms needs the compiled mmcv' in tiny.run_python('-c', code).stderr


@pytest.mark.slow
@pytest.mark.parametrize('source', ['wheel', 'git'])
def test_the_installed_package_works_outside_the_checkout(source, generated, tmp_path):
    def run(*command):
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=900)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    run('git', 'clone', tiny.REPO, 'clone')
    if source == 'wheel':
        run(sys.executable, '-m', 'build', 'clone', '--outdir', 'dist')
    package = next(tmp_path.glob('dist/*.whl')) if source == 'wheel' else f'git+file://{tmp_path}/clone'
    venv.create(tmp_path / 'env', symlinks=True)
    # It borrows the gigabytes of dependencies. A plain path runs no .pth file, so the checkout stays unseen.
    (next(tmp_path.glob('env/lib/*/site-packages')) / 'borrowed.pth').write_text(
        sysconfig.get_path('purelib')
    )
    python, command = tmp_path / 'env/bin/python', tmp_path / 'env/bin/mmcos'
    run(python, '-m', 'pip', 'install', '--no-deps', '--ignore-installed', package)
    shutil.rmtree(tmp_path / 'clone')
    assert run(python, '-c', 'import mmcos; print(mmcos.__file__)').startswith(str(tmp_path / 'env'))

    assert 'nun_tiny_demo' in run(command, 'configs').split()
    run(command, 'configs', 'nun_tiny_demo', 'mine.py')
    where = ['--data-root', generated, '--work-dir', 'run']
    run(command, 'train', 'mine.py', *where, '--cfg-options', 'train_cfg.max_iters=2')
    run(command, 'test', 'nun_tiny_demo', 'run/model.pth', *where, '--out', 'scored')
    run(command, 'predict', 'run/model.pth', generated / 'test/images', '--out', 'maps')
    run(command, 'compare', 'scored', '--data-root', generated, '--out', 'report')
    if source == 'wheel':  # this downloads the backbone, once
        assert 's_measure' in run(command, 'test', 'camouflage', '--data-root', generated)
    assert len(list(tmp_path.glob('maps/*.png'))) == 5 and (tmp_path / 'report/report.html').exists()


@pytest.mark.slow
def test_the_demo_learns_its_task(tmp_path):
    assert tiny.run_python('-m', 'mmcos', 'demo', cwd=tmp_path).returncode == 0
    (scores,) = json.loads((tmp_path / 'work_dirs/demo/metrics.json').read_text()).values()
    assert scores['s_measure'] >= 0.8 and scores['psnr'] > scores['input_psnr'] + 3
    assert len(list(tmp_path.glob('work_dirs/demo/pictures/*/*.png'))) == scores['images']
