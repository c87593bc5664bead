"""Small HTTP servers on loopback: a webhook's receiver, and a relay that can misbehave."""

import http.client
import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import urlsplit


@contextmanager
def _serving(answer):
    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def handle(self):
            with suppress(ConnectionError):  # The client has given up waiting.
                super().handle()

        def handle_any(self):
            status, headers, body = answer(self, self.rfile.read(int(self.headers.get("Content-Length", 0))))
            self.send_response_only(status)
            for name, value in ({"Content-Length": len(body)} | headers).items():
                if name != "Transfer-Encoding":
                    self.send_header(name, value)
            self.end_headers()
            self.wfile.write(b"" if self.command == "HEAD" else body)

        do_GET = do_PUT = do_POST = do_HEAD = do_DELETE = handle_any

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@contextmanager
def webhook():
    """Collects what is posted in `.posts`, and answers `.status`."""
    hook = SimpleNamespace(posts=[], status=200)

    def answer(_request, body):
        hook.posts.append(json.loads(body))
        return hook.status, {}, b""

    with _serving(answer) as hook.address:
        yield hook


@contextmanager
def relay(upstream):
    """Passes requests on, but answers `.refusal` where `.refuses(request)`, and drops the headers in `.drops`.

    A refusal is a status, S3's code and, if wanted, its message.
    """
    control = SimpleNamespace(refuses=lambda request: False, refusal=(503, "SlowDown"), drops=())

    def answer(request, body):
        if control.refuses(request):
            status, code, *words = control.refusal
            return status, {}, f"<Error><Code>{code}</Code><Message>{''.join(words)}</Message></Error>".encode()
        headers = {name: value for name, value in request.headers.items() if name not in ("Expect", *control.drops)}
        connection = http.client.HTTPConnection(urlsplit(upstream).netloc)
        connection.request(request.command, request.path, body, headers)
        response = connection.getresponse()
        reply = response.status, dict(response.headers), response.read()
        connection.close()
        return reply

    with _serving(answer) as control.address:
        yield control
