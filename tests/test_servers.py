"""The ways in which compatible servers and their models differ from OpenAI's."""

import json
import sys

import pytest

from fake_openai import error
from once.errors import OnceError
from once.genre.backends import batch_api
from paid import ITEMS, about, assert_paid_once, both_modes, first, summarizer

FEW = 8  # requests
UNKNOWN = {"model": "my-deployment", "price": {"input": 0.1, "output": 0.5}}
OUTPUT_LIMIT = error(400, message="Could not finish because max_tokens or model output limit was reached.")


@pytest.fixture
def summarize(workspace, server, monkeypatch):
    return summarizer(workspace, monkeypatch)


def in_a_200(body):
    return 200, body, None


@both_modes
def test_a_fault_is_the_rows_once_others_are_answered(summarize, server, batched):
    faults = {
        "Late header": error(403, 403, message="Your input was flagged."),
        "Keeper saves": OUTPUT_LIMIT,
        "quarterback": in_a_200({"choices": []}),
    }
    server.fault = lambda body: next((fault for words, fault in faults.items() if about(body, words)), None)
    failed = summarize(batched)["failed"]
    assert failed.keys() == {"unanswered"} and failed["unanswered"] >= 2
    assert summarize(batched)["failed"] == failed  # now those rows are all there is to ask
    server.fault = lambda body: None
    assert summarize(batched)["answered"] == ITEMS
    assert_paid_once(server)


def test_the_first_row_can_be_the_faulty_one(summarize, server):
    server.fault = first(1, error(403))
    assert summarize()["failed"] == {"unanswered": 1}


@pytest.mark.parametrize(
    ("fault", "remedy"),
    [
        (error(403), "OPENAI_API_KEY"),
        (OUTPUT_LIMIT, "overrides.llm.max_tokens"),
        (in_a_200({"status": "ok"}), "OPENAI_BASE_URL"),
        (error(400, message="'temperature' does not support 0.2"), "overrides.llm.temperature"),
        (error(400, message="'reasoning_effort' cannot be 'none'"), "overrides.llm.reasoning_effort"),
        (error(422, message="response_format is not known"), "overrides.llm.structured"),
        (in_a_200({"error": {"code": 402, "message": "Top up."}}), "no credit"),
    ],
)
def test_a_fault_of_every_row_stops_within_a_few_and_names_its_cure(summarize, server, fault, remedy):
    server.fault = lambda body: fault
    with pytest.raises(OnceError, match=remedy):
        summarize()
    assert len(server.arrivals) <= FEW


def test_a_key_that_is_denied_midway_stops_the_run(summarize, server):
    server.fault = lambda body: len(server.billed) >= 5 and error(403)
    with pytest.raises(OnceError, match="OPENAI_API_KEY"):
        summarize()
    assert len(server.arrivals) < ITEMS / 2


def test_a_filtered_choice_with_no_message_is_a_refusal(summarize, server):
    def edit(body, choice):
        if about(body):
            del choice["message"]
            choice["finish_reason"] = "content_filter"

    server.edit = edit
    assert summarize()["failed"] == {"refused": 1}


@both_modes
@pytest.mark.parametrize(
    "body",
    [
        {"error": {"code": 502, "message": "upstream"}},
        {"choices": [{"finish_reason": "error", "message": {"content": '{"title": "Half'}}]},
    ],
    ids=["body", "finish_reason"],
)
def test_an_error_inside_a_200_is_retried_and_never_kept(summarize, server, batched, body):
    server.fault = first(2, in_a_200(body), about)
    audit = summarize(batched)
    assert (audit["answered"], audit["requests"]) == (ITEMS, ITEMS)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda text: {"content": [{"type": "thinking", "thinking": []}, {"type": "text", "text": text}]},
        lambda text: {"content": None, "reasoning_content": text},
        lambda text: {"content": f'It must look like {{"title": "a headline"}}. So:\n{text}'},
    ],
    ids=["parts", "reasoning_content", "draft"],
)
def test_an_answer_is_found_where_servers_put_it(summarize, workspace, server, wrap):
    titles = set()

    def edit(body, choice):
        titles.add(json.loads(choice["message"]["content"])["title"])
        choice["message"] = wrap(choice["message"]["content"])

    server.edit = edit
    assert summarize()["answered"] == len(server.billed) == ITEMS
    assert set(workspace.table("summarize/summaries")["summary"]) == titles


def test_one_answer_for_every_row_is_no_answer(summarize, server):
    server.edit = lambda body, choice: choice["message"].update(content='{"title": "A clear headline"}')
    with pytest.raises(OnceError, match=r"96 repeated.*the same answer"):
        summarize()
    assert len(server.billed) == ITEMS


@both_modes
def test_a_model_that_thinks_stops_within_a_few_requests_and_names_the_cure(summarize, server, batched):
    def think(body, choice):
        if body.get("reasoning_effort") != "none":
            choice.update(finish_reason="length", message={"content": "", "reasoning": "First,"})

    server.edit = think
    with pytest.raises(OnceError, match=r"overrides.llm.reasoning_effort.*overrides.llm.max_tokens"):
        summarize(batched, **UNKNOWN)
    assert len(server.billed) == FEW
    assert summarize(batched, reasoning_effort="none")["answered"] == ITEMS


@both_modes
@pytest.mark.parametrize(
    ("model", "refused", "taken"),
    [
        ("my-deployment", "max_tokens", "max_completion_tokens"),
        ("gpt-4-deployment", "max_completion_tokens", "max_tokens"),
    ],
)
def test_the_limit_is_sent_by_the_name_that_the_server_takes(
    summarize, server, batched, model, refused, taken
):
    refusal = error(400, "unsupported_parameter", message=f"Unsupported parameter: '{refused}'.")
    server.fault = lambda body: refused in body and refusal
    assert summarize(batched, **UNKNOWN | {"model": model})["answered"] == ITEMS
    assert {body[taken] for body in server.billed} == {96} and len(server.arrivals) <= ITEMS + 1
    server.fault = lambda body: None
    summarize(batched)  # the keys are those of the usual name
    assert_paid_once(server)


def test_connections_stay_under_the_open_file_limit(summarize, workspace, server):
    server.latency = 0.3
    workspace.shell("sh", "-c", 'ulimit -n 32 && exec "$0" -m once_stages summarize', sys.executable)
    assert len(server.billed) == ITEMS and 8 < server.most_open <= 16


def interrupt_in(monkeypatch, method, summarize):
    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(batch_api.BatchAPI, method, interrupt)
        summarize(True)


def test_a_batch_whose_results_were_deleted_is_asked_again(summarize, server, monkeypatch):
    interrupt_in(monkeypatch, "retrieve", summarize)
    server._finish(server.batches["batch-0"])
    server.names.clear()
    assert summarize(True)["answered"] == ITEMS
    assert len(server.batches) == 2


def test_no_batch_file_is_left_on_the_server(summarize, server, monkeypatch):
    interrupt_in(monkeypatch, "_create", summarize)
    assert len(server.names) == 1  # an upload that no batch refers to
    server.expire_after = [40]
    server.queue_limit = 60
    summarize(True)
    assert len(server.files) > 4 and not server.names
