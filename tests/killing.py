"""Run some work again and again, and `kill -9` it one change to the disk later each time.

python killing.py FOLDER STRIDE ARGUMENTS...   does so with a command of once, in copies of FOLDER.
"""

import os
import shutil
import signal
import sys
import traceback
from itertools import count
from pathlib import Path

CHANGES = {"os.rename", "os.link", "os.remove", "os.rmdir", "os.mkdir"}


def killed_copies(folder, work, stride=1):
    """The copies of `folder` in which `work` ran. It finished only in the last."""
    copies = []
    while True:
        last = stride * len(copies)
        copies.append(shutil.copytree(folder, folder.with_name(f"killed-{last:03}")))
        if not (child := os.fork()):
            _work_until(last, work, copies[-1])
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        if code != -signal.SIGKILL:
            assert code == 0
            return copies


def _work_until(last, work, folder):
    changes = count()

    def watch(event, _):
        if event in CHANGES and next(changes) == last:
            os.kill(os.getpid(), signal.SIGKILL)

    try:
        os.chdir(folder)
        sys.addaudithook(watch)
        work()
        os._exit(0)
    finally:
        traceback.print_exc()
        os._exit(1)


if __name__ == "__main__":
    import once.serving.model
    import once.serving.update  # noqa: F401  (here, so that no copy waits for it)
    from once.cli.main import main

    killed_copies(Path(sys.argv[1]), lambda: main(sys.argv[3:]), int(sys.argv[2]))
