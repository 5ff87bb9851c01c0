"""`server.py LISTENER` imports all of once, then forks for each client. It ends when its input closes."""

import atexit
import gc
import marshal
import os
import pkgutil
import resource
import runpy
import select
import signal
import socket
import sys
import tempfile
import threading
import traceback
import weakref
from contextlib import suppress
from importlib import import_module
from itertools import product
from pathlib import Path

IMPORTED_ON_DEMAND = (
    "dvc.cli.parser",
    "dvc.repo.reproduce",
    "dvc.repo.experiments",
    "dvc.repo.index",
    "dvc.dvcfile",
    "dvc_data.index",
    "scmrepo.git",
    "dulwich.porcelain",
    "pygit2",
    "pandas",
    "torch._dynamo",
    "torch.distributed.run",
    "openai.resources",
    "transformers.models.bert.modeling_bert",
    "transformers.models.llama.modeling_llama",
)
READ_ON_IMPORT = ("HF_", "OMP_", "POLARS_", "PYTHON", "TQDM_", "TRANSFORMERS_")


def import_everything():
    gc.disable()
    own = [module.name for module in pkgutil.walk_packages(import_module("once").__path__, "once.")]
    for name in (*own, *IMPORTED_ON_DEMAND):
        if not name.endswith("__main__"):
            with suppress(Exception):  # it will fail again, in the tests that need it
                import_module(name)
    with suppress(Exception):
        fill_caches()
    for finalizer in list(weakref.finalize._registry):  # or each fork would unregister torch's operators
        finalizer.atexit = False
    gc.freeze()
    gc.enable()


def fill_caches():
    """Each new process would parse the package's code and presets, and simulate the sample, again."""
    from once.config import fingerprint, params
    from once.data.sets.sample import write_sample

    write_sample(Path("sample"))

    for root in ("once", "once_stages"):
        for path in Path(import_module(root).__file__).parent.rglob("*.py"):
            fingerprint.parse_source(path.read_bytes(), path)
    datasets = ({"dataset": "sample"}, {"dataset": "tables", "source": "."})
    for dataset, encoder, recipe in product(datasets, ("words", "a/b"), ("best", "paper")):
        params.resolve(dataset | {"encoder": encoder, "recipe": recipe, "llm": "openai"})


def can_run(arguments, environment, folder):
    """Not if a new interpreter would have imported anything differently."""
    changed = {name for name, _ in environment.items() ^ os.environ.items()}
    return (
        arguments[:1] == ["-m"]
        and not any(name.startswith(READ_ON_IMPORT) for name in changed)
        and not Path(folder, "pipeline/once").exists()
    )


def follow(client):
    """Interrupt this fork and its children when the client is interrupted, and kill them when it ends."""
    with suppress(ConnectionError):
        while client.recv(1):
            os.killpg(0, signal.SIGINT)
    os.killpg(0, signal.SIGKILL)


def run(module):
    """The exit status of `python -m module`."""
    try:
        runpy.run_module(module, run_name="__main__", alter_sys=True)
    except SystemExit as stop:
        if not isinstance(stop.code, str):
            return stop.code or 0
        print(stop.code, file=sys.stderr)
        return 1
    except BaseException:
        traceback.print_exc()
        return 1
    return 0


def answer(client):
    streams = socket.recv_fds(client, 1, 3)[1]
    arguments, environment, folder, limit = marshal.load(client.makefile("rb"))
    if arguments[:1] == ["-u"]:  # from torchrun
        del arguments[0]
    if not can_run(arguments, environment, folder):
        return b"declined"
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    os.setpgid(0, 0)
    sys.executable = str(Path("python").absolute())  # so that its own children are forks too
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    resource.setrlimit(resource.RLIMIT_FSIZE, limit)
    sys.argv = arguments[1:]
    sys.path.insert(0, folder)
    tempfile.tempdir = None
    # Forks that shared their random state would hide a missing seed.
    import_module("numpy").random.seed()
    import_module("torch").default_generator.seed()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=follow, args=[client], daemon=True).start()
    status = run(arguments[1])
    threading._shutdown()  # as an interpreter ends
    atexit._run_exitfuncs()
    sys.stdout.flush()
    sys.stderr.flush()
    return b"%d" % status


def reap(*_):
    with suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


def main():
    import_everything()
    listener = socket.socket(fileno=int(sys.argv[1]))
    signal.signal(signal.SIGCHLD, reap)
    while sys.stdin not in select.select([listener, sys.stdin], [], [])[0]:
        with listener.accept()[0] as client:
            if not os.fork():
                try:
                    listener.close()
                    client.sendall(answer(client))
                finally:
                    os._exit(0)
    os._exit(0)


main()
