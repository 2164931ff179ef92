"""Serving the page to this computer alone, from a folder that is removed afterwards."""

import os
import signal
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from mmcos.errors import MmcosError
from mmcos.extras import require
from mmcos.inference import Predictor
from mmcos.log import logger

HOST = '127.0.0.1'
UPLOAD_MEGABYTES = 50


def serve(models: Sequence[str], load: Callable[[str], Predictor], port: int | None = None) -> None:
    """Runs until the process is told to stop. `load` is called when a model is first needed."""
    with TemporaryDirectory(prefix='mmcos-app-') as name, suppress(KeyboardInterrupt):
        for stop in ('SIGTERM', 'SIGHUP'):  # as Ctrl+C does, so that the folder is removed
            if hasattr(signal, stop):
                signal.signal(getattr(signal, stop), signal.default_int_handler)
        folder = Path(name).resolve()
        _set_environment(folder)
        require('gradio', 'app')
        address = _launch(models, load, port, folder)
        logger.info(f'Open {address} in a browser. Press Ctrl+C to stop.')
        while True:
            time.sleep(1)


def _set_environment(folder: Path) -> None:
    """Gradio's variables could share the page or open folders to it. Some are read on import."""
    for variable in [variable for variable in os.environ if variable.startswith('GRADIO_')]:
        del os.environ[variable]
    os.environ.update(GRADIO_ANALYTICS_ENABLED='False', GRADIO_TEMP_DIR=str(folder))
    # Gradio calls its own server as it starts, which must not go through a proxy.
    direct = os.environ.get('no_proxy') or os.environ.get('NO_PROXY')
    os.environ['no_proxy'] = direct if direct == '*' else ','.join(filter(None, [direct, HOST]))


def _launch(models: Sequence[str], load: Callable[[str], Predictor], port: int | None, folder: Path) -> str:
    from starlette.middleware import Middleware

    from mmcos.app.guard import Guard
    from mmcos.app.page import CSS, THEME, build_page

    page = build_page(models, load, folder, UPLOAD_MEGABYTES)
    try:
        _, address, _ = page.launch(
            server_name=HOST,
            server_port=port,
            share=False,
            max_file_size=f'{UPLOAD_MEGABYTES}mb',
            app_kwargs={'middleware': [Middleware(Guard, folder=folder)]},
            ssr_mode=False,
            run_history=False,
            footer_links=[],
            theme=THEME,
            css=CSS,
            quiet=True,
            prevent_thread_lock=True,
        )
    except OSError as error:
        raise MmcosError(
            f'Cannot listen on port {port or 7860}, which may be in use. Choose another with --port.'
        ) from error
    return address
