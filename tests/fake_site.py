"""A file server on loopback that honours ranges, can stand in for the hub, and can misbehave."""

import threading
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class FakeSite(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files = {}  # by the end of their path: the content, or a status
        self.cut_after = None  # bytes, of the next response
        self.sent = 0
        self.authorization = None  # the header that every request must have
        self.paths = []
        self.refusal = None  # a status and headers, for every request
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        site = self.server
        body = self.do_HEAD()[: site.cut_after]
        site.cut_after = None
        site.sent += len(body)
        self.wfile.write(body)

    def do_HEAD(self):
        """Send the head, and return the body that goes with it."""
        site = self.server
        site.paths.append(self.path)
        content = next((content for name, content in site.files.items() if self.path.endswith(name)), 404)
        if site.authorization not in (None, self.headers["Authorization"]):
            content = 401
        if site.refusal or isinstance(content, int):
            self._head(*site.refusal or (content, {}))
            return b""
        etag = f'"{zlib.crc32(content)}"'
        start = int(self.headers["Range"][6:-1]) if self.headers["If-Range"] == etag else 0
        headers = {"ETag": etag, "Content-Length": len(content) - start}
        if "/resolve/" in self.path:
            headers["X-Repo-Commit"] = self.path.split("/")[-2].replace("main", "a" * 40)
        self._head(206 if start else 200, headers)
        return content[start:]

    def _head(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()

    def log_message(self, *_):
        pass
