"""A Hugging Face hub on loopback, whose every model has one config and a `main` that can move."""

from http.server import BaseHTTPRequestHandler

from fake_site import FakeSite


class FakeHub(FakeSite):
    def __init__(self, config):
        super().__init__()
        self.RequestHandlerClass = _Handler
        self.config = config
        self.main = "a" * 40
        self.requests = 0


class _Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        hub = self.server
        hub.requests += 1
        revision = self.path.split("/")[-2]
        self.send_response(200)
        self.send_header("X-Repo-Commit", revision if len(revision) == 40 else hub.main)
        self.send_header("ETag", '"config"')
        self.send_header("Content-Length", str(len(hub.config)))
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(self.server.config)

    def log_message(self, *_):
        pass
