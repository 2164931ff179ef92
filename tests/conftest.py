import os
from pathlib import Path

import pytest


@pytest.fixture(scope='session')
def real_data():
    folder = os.environ.get('MMCOS_TEST_DATA')
    if not folder:
        pytest.skip('set MMCOS_TEST_DATA to a folder of real datasets')
    return Path(folder).resolve()
