"""Starts `dvc`, `once` and the stages by forking a process that has imported their libraries already.

The suite starts about a thousand of them, and each would spend up to five seconds on imports. A fork runs the
same code in a process of its own, with its caller's arguments, environment, directory, streams and file size
limit. It is not its caller's child, but it is interrupted or killed along with its caller.
"""

import atexit
import os
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

HERE = Path(__file__).parent
COMMANDS = {
    "python": [],
    "dvc": ["-m", "dvc"],
    "once": ["-m", "once"],
    "torchrun": ["-m", "torch.distributed.run"],
}
ENVIRONMENT = os.environ | {"OMP_NUM_THREADS": "1"}  # before any test has changed it


@cache
def commands():
    """A folder for the PATH, with each of COMMANDS. The first call starts the server."""
    folder = Path(tempfile.mkdtemp(prefix="once-"))
    address = str(folder / "socket")
    for name, arguments in COMMANDS.items():
        client = shlex.join([sys.executable, "-IS", str(HERE / "client.py"), address, *arguments])
        (folder / name).write_text(f'#!/bin/sh\nexec {client} "$@"\n')
        (folder / name).chmod(0o700)
    with socket.create_server(address, family=socket.AF_UNIX) as listener:
        server = subprocess.Popen(
            [sys.executable, "-P", HERE / "server.py", str(listener.fileno())],
            cwd=folder,
            env=ENVIRONMENT,
            stdin=subprocess.PIPE,
            pass_fds=[listener.fileno()],
        )
    atexit.register(shutil.rmtree, folder)
    atexit.register(server.stdin.close)
    return folder
