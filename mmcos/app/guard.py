"""What the server answers. Gradio by itself would also fetch addresses, and show a visit by its link."""

import json
import re
from pathlib import Path

from starlette.requests import Request
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_FILE, _EVENT = '/gradio_api/file=', '/gradio_api/queue/join'
_PAGE = re.compile(
    r'/(|config|theme\.css|favicon\.ico|manifest\.json|(assets|static|svelte)/.+'
    r'|gradio_api/(info|startup-events|upload|upload_progress|queue/data|heartbeat/\w+))'
)
# The browser itself then refuses any font, script or picture from another host.
_POLICY = b"default-src 'self' 'unsafe-inline' 'unsafe-eval' data: blob:; frame-ancestors 'none'"


class Guard:
    """Passes on only what our own page asks for, and no file outside `folder`."""

    def __init__(self, app: ASGIApp, folder: Path) -> None:
        self.app, self.folder = app, folder

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope['type'] != 'http':
            return await self.app(scope, receive, send)
        request, path = Request(scope, receive), scope['path']
        unread: list[Message] = []
        if not _from_our_page(request):
            allowed = False
        elif path == _EVENT:
            unread.append({'type': 'http.request', 'body': await request.body()})
            allowed = self._names_only_our_files(unread[0]['body'])
        elif path.startswith(_FILE):
            allowed = self._is_ours(path.removeprefix(_FILE))
        else:
            allowed = bool(_PAGE.fullmatch(path))

        async def receive_again() -> Message:
            return unread.pop() if unread else await receive()

        async def send_with_policy(message: Message) -> None:
            if message['type'] == 'http.response.start':
                message['headers'] = [*message.get('headers', ()), (b'content-security-policy', _POLICY)]
            await send(message)

        answer = self.app if allowed else PlainTextResponse('This is not part of the page.', 403)
        await answer(scope, receive_again, send_with_policy)

    def _is_ours(self, path: object) -> bool:
        return (
            isinstance(path, str) and Path(path).is_relative_to(self.folder) and '..' not in Path(path).parts
        )

    def _names_only_our_files(self, body: bytes) -> bool:
        parts: list[dict[str, object]] = []
        try:
            json.loads(body, object_hook=parts.append)
        except ValueError:
            return False
        return all(self._is_ours(part['path']) for part in parts if 'path' in part)


def _from_our_page(request: Request) -> bool:
    """Another site that is open in the same browser can reach 127.0.0.1 too."""
    host = request.headers.get('host', '')
    return (
        host.partition(':')[0] in ('127.0.0.1', 'localhost')
        and request.headers.get('origin', f'http://{host}') == f'http://{host}'
        and 'deep_link' not in request.query_params
    )
