"""Load an export, and serve it until the process is told to stop."""

import logging
import socket
from contextlib import suppress
from pathlib import Path

import uvicorn

from once.errors import OnceError
from once.serving.server.access import read_token
from once.serving.server.app import create_app
from once.serving.server.watching import ExportWatcher

logger = logging.getLogger(__name__)

MAX_CONNECTIONS = 1_000
SHUTDOWN_SECONDS = 20


def serve(path: Path, *, host: str, port: int, trusted: bool) -> None:
    """SIGINT and SIGTERM let the requests in hand finish. Port 0 takes any that is free."""
    token = read_token(host)
    watcher = ExportWatcher(path, trusted=trusted)
    config = uvicorn.Config(
        create_app(watcher, token),
        ws="none",
        log_level="warning",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        limit_concurrency=MAX_CONNECTIONS,
        timeout_graceful_shutdown=SHUTDOWN_SECONDS,
    )
    with _listen(host, port) as listener, watcher.polling(), suppress(KeyboardInterrupt):
        url = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
        logger.info("Serving %s at %s. To try it, open %s/docs", watcher.current.name, url, url)
        uvicorn.Server(config).run([listener])


def _listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        raise OnceError(f"Cannot listen on {host}, port {port}: {error}. Change --host or --port.") from error
