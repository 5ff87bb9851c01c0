"""`client.py SOCKET ARGUMENTS` acts as `python ARGUMENTS`, which the server runs if it can."""

import marshal
import os
import resource
import signal
import socket
import sys

address, *arguments = sys.argv[1:]
with socket.socket(socket.AF_UNIX) as server:
    server.connect(address)
    socket.send_fds(server, [b"."], [0, 1, 2])
    limit = resource.getrlimit(resource.RLIMIT_FSIZE)
    server.sendall(marshal.dumps((arguments, dict(os.environ), os.path.realpath("."), limit)))
    signal.signal(signal.SIGINT, lambda *_: server.send(b"!"))
    status = server.recv(16)
if status == b"declined":
    os.execv(sys.executable, [sys.executable, *arguments])
os._exit(int(status) if status else 137)  # with no status, the fork was killed
