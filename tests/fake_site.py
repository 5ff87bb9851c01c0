"""A file server on loopback that honours ranges, and can misbehave."""

import threading
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class FakeSite(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files = {}  # by the end of their path: the content, or a status
        self.extra_headers, self.cut_after, self.sent = {}, None, 0
        self.refusal = None  # a status and headers, for every request
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        site = self.server
        if site.refusal:
            self.do_HEAD()
            return
        content = next((content for name, content in site.files.items() if self.path.endswith(name)), 404)
        if isinstance(content, int):
            self.send_error(content)
            return
        etag = f'"{zlib.crc32(content)}"'
        start = int(self.headers["Range"][6:-1]) if self.headers["If-Range"] == etag else 0
        self._head(
            206 if start else 200, {"ETag": etag, "Content-Length": len(content) - start} | site.extra_headers
        )
        body, site.cut_after = content[start:][: site.cut_after], None
        site.sent += len(body)
        self.wfile.write(body)

    def do_HEAD(self):
        self._head(*self.server.refusal or (501, {}))

    def _head(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()

    def log_message(self, *_):
        pass
