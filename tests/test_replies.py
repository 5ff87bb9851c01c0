"""Parsing raw replies, and the key under which they are stored."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from once.config.params import resolve
from once.config.task_files import built_in_task
from once.genre.asking import Asker
from once.genre.journal.database import open_journal
from once.genre.payloads import payload, reply_key
from once.genre.questions import Question, Reply, Task
from once.genre.shapes import BadReply, Choice, Terms, Text
from once.genre.tasks.jobs import make_task

SHAPE = {"category": Choice(("news", "tv")), "title": Text(), "topics": Terms(1, 2)}
values = st.recursive(st.none() | st.integers() | st.text() | st.just("TV"), st.lists, max_leaves=4)


def parse(text):
    return Reply("key", text, "stop", 0, 0, 0.0).parse(SHAPE)


@given(st.text() | st.dictionaries(st.sampled_from([*SHAPE, "other"]), values).map(json.dumps))
def test_any_text_gives_the_shape_or_a_named_fault(text):
    try:
        answer = parse(text)
    except BadReply as fault:
        assert str(fault) in ("empty", "malformed")
    else:
        assert list(answer) == list(SHAPE) and answer["title"] and 1 <= len(answer["topics"]) <= 2


def test_a_reply_wrapped_in_reasoning_and_prose():
    reply = {"category": "TV", "title": " Two\n lines ", "topics": ["Golf", "golf", "", "Food", "more"]}
    answer = parse(f'<think>{{"no": 1}}</think>Sure!\n```json\n{json.dumps(reply)}\n``` Enjoy {{this}}.')
    assert answer == {"category": "tv", "title": "Two lines", "topics": ["golf", "food"]}


GOOD = '{"category": "tv", "title": "Real", "topics": ["golf"]}'
DRAFT = GOOD.replace("Real", "A draft")


@pytest.mark.parametrize(
    "text",
    [
        f"The shape is {DRAFT}, so: {GOOD}",
        f"{GOOD} as in {GOOD.replace('Real', '...')}",
        f'{GOOD} as in {{"title": ...}}',
        f'It needs {{braces}} like {{"title": ...}}: {GOOD}',
        GOOD.replace('["golf"]', '["...", "golf", null, "<topic>"]'),
        GOOD.replace('"tv"', '"[tv]"'),
    ],
)
def test_right_replies_pass(text):
    assert parse(text) == json.loads(GOOD)


@pytest.mark.parametrize(
    "text",
    [
        f"The shape is {DRAFT}, so: {GOOD[:-9]}",
        f"<think>Perhaps {DRAFT}",
        GOOD.replace("Real", "Your text here"),
        GOOD.replace("Real", "<title>"),
        GOOD.replace("golf", "..."),
    ],
)
def test_wrong_replies_fail(text):
    with pytest.raises(BadReply):
        parse(text)


def test_a_list_that_may_be_empty_may_be_left_out():
    assert Reply("key", '{"other": 1}', "stop", 0, 0, 0.0).parse({"regions": Terms(0, 2)}) == {"regions": []}


def test_a_better_parser_changes_no_answer_that_later_prompts_were_built_on():
    llm = resolve({"llm": "openai"}).llm
    question = Question(Task("Instruction.", (), 96, 0.2), "[]", {"topics": Terms(1, 5)})
    texts = ['{"topics": ["golf", "..."]}', '{"topics": ["food"]}']  # the first used to fail
    keys = [reply_key(llm, payload(llm, question), sample=0, attempt=attempt) for attempt in (0, 1)]
    with open_journal() as journal:
        journal.add(Reply(key, text, "stop", 0, 0, 0.0) for key, text in zip(keys, texts, strict=True))
        assert Asker(llm, journal, 3).recall([question]) == ([{"topics": ["food"]}], {})


@pytest.mark.parametrize(
    ("task", "alike", "failed"),
    [
        ("cg", 15, 15),
        ("cg", 10, 0),
        ("up", 19, 19),
        ("up", 15, 0),  # many users of a narrow catalogue can have one taste
    ],
)
def test_one_answer_for_most_users_is_a_placeholder_whatever_category_it_takes(task, alike, failed):
    llm = resolve({"llm": "openai"}).llm
    task = make_task(built_in_task(task), "book")
    questions = [Question(task, f"[{alike}, {row}]", SHAPE) for row in range(20)]
    with open_journal() as journal:
        for row, question in enumerate(questions):
            title = "Example" if row < alike else f"Book {row}"
            text = json.dumps({"category": ["news", "tv"][row % 2], "title": title, "topics": ["a"]})
            key = reply_key(llm, payload(llm, question), sample=0, attempt=0)
            journal.add([Reply(key, text, "stop", 0, 0, 0.0)])
        assert Asker(llm, journal, 1).recall(questions)[0].count("repeated") == failed


def test_keys_do_not_change():
    """A different value here means that users would pay again for every reply that they hold."""
    question = Question(Task("Instruction.", (("in", "out"),), 96, 0.2), '{"title": "Café"}', SHAPE)
    keys = {}
    for name in ("openai", "local"):
        llm = resolve({"llm": name}).llm
        keys[name] = reply_key(llm, payload(llm, question), sample=1, attempt=2)[:16]
    assert keys == {"openai": "0933bc04b38f27cc", "local": "717aed3664f244cc"}
