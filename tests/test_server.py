"""`once serve`: a real process on loopback, and the application alone where no socket is needed."""

import asyncio
import gc
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import httpx2
import pytest
import schemathesis
from fastapi.testclient import TestClient
from hypothesis import HealthCheck, given, settings
from schemathesis.specs.openapi.checks import positive_data_acceptance

import once
from once.cli.main import main
from once.serving.export import read_export, write_export
from once.serving.server.app import create_app
from once.serving.server.batching import Batcher
from once.serving.server.schemas import MAX_BODY_BYTES, MAX_HISTORY, MAX_K, MAX_TEXTS
from once.serving.server.watching import ExportWatcher
from workspace import Workspace, wait_for

TOKEN = "0123456789abcdef"
FUZZ_EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", "20"))
# With these modules barred, importing one fails.
SERVE = "import sys; sys.modules |= dict.fromkeys(['dvc', 'hydra', 'openai']); import once.__main__"


@dataclass
class Server:
    process: subprocess.Popen
    client: httpx2.Client
    link: Path

    def ask(self, **request):
        return self.client.post("/recommend", json=request)

    def health(self):
        return self.client.get("/health").json()


def point(link, folder):
    link.with_name("next").symlink_to(folder)
    link.with_name("next").replace(link)


def rows(found):
    return [asdict(item) | {"score": pytest.approx(item.score, abs=1e-4)} for item in found]


@pytest.fixture(scope="module")
def exports(tmp_path_factory):
    """A log's model, and a second export whose titles tell it apart."""
    root = tmp_path_factory.mktemp("served")
    workspace = Workspace.create(root / "work").with_own_tables()
    with chdir(workspace.root):
        workspace.run()
        main(["export", str(root / "old")])
    bundle = read_export(root / "old")
    titles = [[f"new {title}" for title in bundle.items["title"].to_pylist()]]
    items = bundle.items.set_column(bundle.items.column_names.index("title"), "title", titles)
    write_export(replace(bundle, items=items), root / "new")
    return root / "old", root / "new"


@pytest.fixture(scope="module")
def model(exports):
    return once.load(exports[0])


@pytest.fixture(scope="module")
def served(exports):
    link = exports[0].with_name("current")
    point(link, exports[0])
    command = [sys.executable, "-c", SERVE, "serve", link, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            url = re.search(r"http://127\.0\.0\.1:\d+", process.stdout.readline())[0]
            with httpx2.Client(base_url=url, trust_env=False, timeout=120) as client:
                yield Server(process, client, link)
        finally:
            process.terminate()


def test_requests_at_once_get_what_python_gives_each_alone(served, model):
    requests = [
        *({"user": user, "k": 3} for user in model.user_ids),
        {"user": "u1", "history": ["i5", "thing 6"], "explain": True},
        {"history": ["i5", {"title": "a thing never seen"}], "exclude": ["i8"], "variety": 0.5},
        {"user": "u2", "candidates": ["i1", "i2", {"item_id": "fresh", "title": "thing"}]},
    ]
    with ThreadPoolExecutor(16) as threads:
        answers = list(threads.map(lambda request: served.ask(**request).json(), requests))
    assert answers == [rows(model.recommend(**request)) for request in requests]
    similar = served.client.post("/similar", json={"item": "i3", "k": 4, "exclude": ["i6"]})
    assert similar.json() == rows(model.similar("i3", k=4, exclude=["i6"]))


def test_headers_say_how_a_request_was_understood(served):
    plain = served.ask(user="u1").headers
    assert plain["Once-Model"] == served.health()["model"]
    assert "Once-Matches" not in plain and "Once-Unknown-User" not in plain
    titles = [f"Amélie\r\nX-Mine: {'ab' * n}" for n in range(50)]
    headers = served.ask(user="nobody", history=titles, fallback=True).headers
    listed = [match["given"] for match in json.loads(headers["Once-Matches"])]
    assert 0 < len(listed) < int(headers["Once-Match-Count"]) == 50 and listed == titles[: len(listed)]
    assert headers["Once-Unknown-User"] == "true" and "X-Mine" not in headers


@pytest.mark.parametrize(
    ("body", "status", "field"),
    [
        ({"user": "nobody"}, 404, "user"),
        ({"history": [{"item_id": "nothing"}]}, 404, "history"),
        ({"user": "u1", "k": MAX_K + 1}, 422, "k"),
        ({"user": "u1", "k": True}, 422, "k"),
        ({"user": "u1", "exlude": []}, 422, "exlude"),
        ({"user": "\ud800"}, 422, "user"),
        ({"user": "u1", "variety": float("nan")}, 422, "variety"),
        ({"history": "i1"}, 422, "history"),
        ({"history": ["i1", 1.5]}, 422, "history.1"),
        ({"history": ["i1"] * (MAX_HISTORY + 1)}, 422, "history"),
        ({"history": ["a"], "candidates": ["b"] * MAX_TEXTS}, 422, "candidates"),
        ([], 422, "body"),
        (b'{"user": ', 400, "body"),
        (b'{"user": "\xff"}', 400, "body"),
        (b"[" * 5000, 400, "body"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_a_bad_request_gets_a_4xx_that_names_the_field(served, body, status, field):
    content = body if isinstance(body, bytes) else json.dumps(body)
    answer = served.client.post("/recommend", content=content, headers={"Content-Type": "application/json"})
    assert (answer.status_code, answer.json()["field"]) == (status, field)


@pytest.mark.parametrize("chunked", [False, True])
def test_a_body_over_the_limit_is_refused(served, chunked):
    body = b'{"user": "u1"}'.ljust(MAX_BODY_BYTES)
    for content, status in ((body, 200), (body + b" ", 413)):
        sent = iter([content]) if chunked else content
        answer = served.client.post("/recommend", content=sent, headers={"Content-Type": "application/json"})
        assert answer.status_code == status


def test_a_web_page_can_neither_ask_nor_read(served):
    def status(**headers):
        return served.client.post("/recommend", json={"user": "u1"}, headers=headers).status_code

    assert [status(Host=host) for host in ("localhost:1", "[::1]:1", "127.0.0.1")] == [200] * 3
    assert [status(Host=host) for host in ("shop.test", "localhost.shop.test:1", "")] == [403] * 3
    assert status(**{"Content-Type": "text/plain"}) == 415  # which a page may send with no preflight
    page = {"Origin": "http://shop.test", "Access-Control-Request-Method": "POST"}
    for answer in (
        served.client.options("/recommend", headers=page),
        served.client.post("/recommend", json={"user": "u1"}, headers=page),
    ):
        assert not any(name.startswith("access-control") for name in answer.headers)


def test_with_a_token_only_health_and_the_spec_are_open(exports):
    with TestClient(create_app(ExportWatcher(exports[0]), TOKEN)) as client:
        for path, body in (("/recommend", {"user": "u1"}), ("/similar", {"item": "i1"})):
            sent = (f"Bearer {TOKEN}", f"Bearer {TOKEN[:-1]}", f"Basic {TOKEN}", "")
            answers = [client.post(path, json=body, headers={"Authorization": each}) for each in sent]
            assert [answer.status_code for answer in answers] == [200, 401, 401, 401]
        assert client.get("/health").json()["status"] == "ok" and client.get("/docs").is_success
        assert client.get("/openapi.json").json()["paths"]["/recommend"]["post"]["security"]


@pytest.mark.parametrize(("host", "token"), [("0.0.0.0", ""), ("::", ""), ("", ""), ("127.0.0.1", "short")])
def test_another_address_needs_a_good_token(monkeypatch, tmp_path, host, token):
    """The model is missing, so nothing would listen even if the check failed."""
    monkeypatch.setenv("ONCE_SERVE_TOKEN", token)
    with pytest.raises(SystemExit, match="export ONCE_SERVE_TOKEN="):
        main(["serve", str(tmp_path), "--host", host])


def test_a_port_in_use_has_a_remedy(exports):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(SystemExit, match="--port"):
        main(["serve", str(exports[0]), "--port", str(taken.getsockname()[1])])


@pytest.mark.parametrize(
    ("path", "known"), [("/recommend", {"user": "u1", "fallback": True}), ("/similar", {"item": "i1"})]
)
def test_the_server_keeps_to_its_own_spec(served, path, known):
    """The spec cannot say which users and categories a model has, so a request that fits it may get a 422."""
    spec = schemathesis.openapi.from_url(str(served.client.base_url.join("/openapi.json")))
    spec["/health"]["GET"].Case().call_and_validate()
    spec.config.checks.negative_data_rejection.expected_statuses = ["400", "404", "413", "422"]
    statuses = set()

    def check(case):
        statuses.add(case.call_and_validate(excluded_checks=[positive_data_acceptance]).status_code)

    def check_known(case):
        """Few random requests would reach the model, without a user or an item that it has."""
        case.body |= known
        check(case)

    quick = settings(max_examples=FUZZ_EXAMPLES, suppress_health_check=list(HealthCheck))
    modes = schemathesis.GenerationMode
    for mode, test in ((modes.NEGATIVE, check), (modes.POSITIVE, check), (modes.POSITIVE, check_known)):
        quick(given(spec[path]["POST"].as_strategy(generation_mode=mode))(test))()
    assert {200, 422} <= statuses


def test_a_half_copied_or_deleted_export_leaves_the_old_one_serving(exports, tmp_path, caplog):
    folder = shutil.copytree(exports[0], tmp_path / "model")
    watcher = ExportWatcher(folder)

    def settled():
        watcher.poll()
        watcher.poll()
        return watcher.stale, watcher.current.model.titles[0].startswith("new")

    first = watcher.current
    (folder / "server.log").touch()
    assert settled() == (False, False) and watcher.current is first
    shutil.copy(exports[1] / "once.json", folder)
    assert settled() == (True, False) and "items.parquet is damaged" in caplog.text
    shutil.copytree(exports[1], folder, dirs_exist_ok=True)
    assert settled() == (False, True)
    write_export(read_export(exports[0]), folder, replace=True)
    assert settled() == (False, False)
    shutil.rmtree(folder)
    assert settled() == (True, False)
    assert watcher.current.model.recommend(history=["a title never seen"])


def test_a_replaced_model_is_freed(exports, tmp_path):
    point(link := tmp_path / "current", exports[0])
    watcher = ExportWatcher(link)
    old = weakref.ref(watcher.current.model)
    with watcher.polling():
        point(link, exports[1])
        wait_for(lambda: old() is None)
    gc.unfreeze()


def test_questions_share_a_call_and_one_that_fails_fails_alone():
    calls = []

    def halve(numbers):
        calls.append(numbers)
        return [2 / number for number in numbers]

    async def ask_all():
        batcher = Batcher(halve, size=3)
        return await asyncio.gather(*map(batcher.ask, [1, 2, 4, 0, 8]), return_exceptions=True)

    *first, failed, last = asyncio.run(ask_all())
    assert (first, last, calls[0]) == ([2, 1, 0.5], 0.25, [1, 2, 4]) and isinstance(failed, ZeroDivisionError)


def test_a_swap_under_load_drops_no_request_and_a_bad_export_is_not_served(served, exports, tmp_path):
    damaged = shutil.copytree(exports[1], tmp_path / "damaged")
    os.truncate(damaged / "model.safetensors", 100)
    old = served.health()["model"]
    done = threading.Event()

    def keep_asking(request):
        seen = []
        while len(set(seen)) < 2 and not done.wait(0.01):
            answer = served.ask(**request).raise_for_status()
            titles = {item["title"].startswith("new") for item in answer.json()}
            seen.append(answer.headers["Once-Model"])
            assert titles == {seen[-1] != old}
        return seen

    with ThreadPoolExecutor(8) as threads:
        try:
            requests = [{"user": "u1"}, {"history": ["a title never seen"]}] * 4
            clients = [threads.submit(keep_asking, request) for request in requests]
            point(served.link, damaged)
            wait_for(lambda: served.health()["status"] == "stale")
            assert served.health()["model"] == old
            point(served.link, exports[1])
            seen = [client.result(timeout=120) for client in clients]
        finally:
            done.set()
    health = served.health()
    assert health["status"] == "ok" and {(each[0], each[-1]) for each in seen} == {(old, health["model"])}
    point(served.link, exports[0])
    wait_for(lambda: served.health()["model"] == old)


def test_sigterm_lets_the_request_in_hand_finish(served):
    """This ends the module's server, so it comes last."""
    body = b'{"user": "u1"}'
    head = "POST /recommend HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    with socket.create_connection(("127.0.0.1", served.client.base_url.port)) as connection:
        connection.sendall(f"{head}Expect: 100-continue\r\nContent-Length: {len(body)}\r\n\r\n".encode())
        assert b"100 Continue" in connection.recv(1024)
        served.process.send_signal(signal.SIGTERM)
        with pytest.raises(httpx2.TransportError):
            wait_for(lambda: not served.health())
        connection.sendall(body)
        assert connection.recv(1024).startswith(b"HTTP/1.1 200")
    assert served.process.wait(60) == -signal.SIGTERM
