"""Answer requests for an exported model over HTTP."""

from argparse import ArgumentParser
from importlib.util import find_spec
from pathlib import Path

from once.errors import OnceError
from once.runtime.environment import SERVE_TOKEN, tune_process


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "model", type=Path, metavar="MODEL", help="an export, or a link to one; a new one there is taken up"
    )
    parser.add_argument(
        "--host", default="127.0.0.1", help=f"any but loopback needs {SERVE_TOKEN.name} (127.0.0.1)"
    )
    parser.add_argument("--port", type=int, default=8000, metavar="N", help="0 takes a free one (8000)")
    parser.add_argument("--trust", action="store_true", help="let the exports run their own plug-ins")


def run(*, model: Path, host: str, port: int, trust: bool) -> None:
    if not (find_spec("fastapi") and find_spec("uvicorn")):
        raise OnceError("The server needs FastAPI and uvicorn. Install once with its extra: once[serve].")
    tune_process()
    from once.serving.server.running import serve

    serve(model, host=host, port=port, trusted=trust)
