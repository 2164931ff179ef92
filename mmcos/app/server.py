"""The one server. It reads no path from a request: it has a page, and the calls which that page makes."""

import base64
import json
import logging
import os
import signal
import socket
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Thread, current_thread
from typing import TYPE_CHECKING
from weakref import WeakSet

import cv2
import numpy as np

from mmcos.errors import MmcosError, require
from mmcos.imaging.resizing import shrink
from mmcos.log import logger, printable

if TYPE_CHECKING:
    from werkzeug import Request, Response

HOST, FIRST_PORT = '127.0.0.1', 7860
UPLOAD_MEGABYTES = 50
_PREVIEW_SIDE = 1600
_STATIC = Path(__file__).with_name('static')
_TYPES = {'.html': 'text/html', '.css': 'text/css', '.js': 'text/javascript'}
_HEADERS = {
    # The browser itself then refuses any font, script or picture from another host.
    'Content-Security-Policy': "default-src 'self'; img-src data:; frame-ancestors 'none'",
    'X-Content-Type-Options': 'nosniff',
    'Cache-Control': 'no-store',
}
# By name. Each takes the fields of a JSON body, or a query's and a file's `data`, and returns JSON or bytes.
Calls = Mapping[str, Callable[..., object]]


class _News(logging.Handler):
    """The last thing that mmcos said while a call lasts, such as that it is downloading, for a page that waits."""

    text = ''

    def emit(self, record: logging.LogRecord) -> None:
        self.text = printable(record.getMessage())


_news = _News()


@contextmanager
def announced(text: str) -> Iterator[None]:
    """Tell waiting pages what takes long, and whatever is logged meanwhile."""
    _news.text = text
    logger.addHandler(_news)
    try:
        yield
    finally:
        logger.removeHandler(_news)
        _news.text = ''


def preview(pixels: np.ndarray) -> str:
    """Grey, RGB or RGBA as a data address, no larger than a screen needs."""
    small = shrink(pixels, _PREVIEW_SIDE)
    kind = 'jpeg' if small.shape[2:] == (3,) else 'png'
    if small.ndim == 3:
        small = cv2.cvtColor(small, cv2.COLOR_RGB2BGR if kind == 'jpeg' else cv2.COLOR_RGBA2BGRA)
    full_colour = [cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444]  # for thin lines
    data = cv2.imencode(f'.{kind}', small, full_colour if kind == 'jpeg' else [])[1]
    return f'data:image/{kind};base64,{base64.b64encode(data.tobytes()).decode()}'


def _idle() -> None:
    while True:
        time.sleep(1)


def serve(page: str, calls: Calls, port: int | None = None, work: Callable[[], None] = _idle) -> None:
    """Answer on other threads while `work` runs, until the process is told to stop."""
    require('werkzeug', 'app')
    from werkzeug import Request
    from werkzeug.serving import make_server

    files = {f'/{name}': _STATIC / name for name in ('page.css', 'page.js', f'{page}.js')}
    files['/'] = _STATIC / f'{page}.html'
    own_calls = {**calls, 'news': lambda: _news.text}
    answering: WeakSet[Thread] = WeakSet()

    @Request.application
    def application(request: Request) -> 'Response':
        answering.add(current_thread())
        return _answer(request, files, own_calls)

    logging.getLogger('werkzeug').setLevel(logging.ERROR)  # it would list each request
    with _listen(port) as listener:
        port = listener.getsockname()[1]
        server = make_server(HOST, port, application, threaded=True, fd=listener.fileno())
    for stop in ('SIGTERM', 'SIGHUP'):  # as Ctrl+C does
        if hasattr(signal, stop):
            signal.signal(getattr(signal, stop), signal.default_int_handler)
    (accepting := Thread(target=server.serve_forever, daemon=True)).start()
    try:
        with suppress(KeyboardInterrupt):
            logger.info(f'Open http://{HOST}:{port}/ in a browser. Press Ctrl+C to stop.')
            work()
    finally:
        server.shutdown()
        # Python aborts if it ends while another thread is inside torch, even if only to free a model.
        own_calls.clear()  # an idle connection's thread may outlive this, and must hold none
        for thread in (accepting, *answering):
            thread.join()


def _listen(port: int | None) -> socket.socket:
    for number in [port] if port else range(FIRST_PORT, FIRST_PORT + 100):
        with suppress(OSError):
            return socket.create_server((HOST, number))
    raise MmcosError(
        f'Cannot listen on port {port or FIRST_PORT}, which may be in use. Choose another with --port.'
    )


def _answer(request: 'Request', files: Mapping[str, Path], calls: Calls) -> 'Response':
    from werkzeug import Response

    def reply(body: bytes | str, kind: str, status: int = 200) -> Response:
        return Response(body, status, _HEADERS, kind)

    if _is_local(request) and request.method == 'GET' and (file := files.get(request.path)):
        return reply(file.read_bytes(), _TYPES[file.suffix])
    if not (_is_our_call(request) and (call := calls.get(request.path[1:]))):
        return reply('This is not part of the page. Reload it.', 'text/plain', 403)
    request.max_content_length = UPLOAD_MEGABYTES * 2**20
    fields = request.get_json() if request.is_json else dict(request.args, data=request.get_data())
    try:
        result = call(**fields)
    except (MmcosError, OSError) as error:
        if os.environ.get('MMCOS_DEBUG'):
            raise
        return reply(printable(str(error)), 'text/plain', 400)
    if isinstance(result, bytes):
        return reply(result, 'application/octet-stream')
    return reply(json.dumps(result), 'application/json')


def _is_local(request: 'Request') -> bool:
    """Another site can point its own name at 127.0.0.1."""
    return request.headers.get('Host', '').partition(':')[0] in (HOST, 'localhost')


def _is_our_call(request: 'Request') -> bool:
    """Another site that is open in the same browser can reach 127.0.0.1 too, but a POST names its origin."""
    origin = f'http://{request.headers.get("Host")}'
    return _is_local(request) and request.method == 'POST' and request.headers.get('Origin') == origin
