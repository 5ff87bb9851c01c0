"""Ragged arrays, the trie, the natural concator and the vocabulary of words."""

import unicodedata

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Tokenizer, models, pre_tokenizers

import tiny
from once.arrays.ragged import Ragged, split_by_cost
from once.config.plans import TokenizePlan
from once.dire.concator import concatenate, load_tokenizer
from once.dire.trie import Trie
from once.encoders.tokenizing import require_known_tokens, tokenize
from once.encoders.vocabulary import learn_vocabulary
from once.errors import OnceError

rows = st.lists(st.lists(st.integers(0, 2), max_size=5), min_size=1, max_size=12)


def as_lists(ragged):
    return [ragged[row].tolist() for row in range(len(ragged))]


@given(rows, st.randoms())
def test_ragged_operations_match_lists(lists, random):
    ragged, picks = Ragged.from_lists(lists), random.choices(range(len(lists)), k=len(lists))
    taken = ragged.take(np.array(picks))
    assert as_lists(taken) == [lists[pick] for pick in picks]
    assert as_lists(ragged.where(ragged.values > 0)) == [[v for v in row if v > 0] for row in lists]
    assert as_lists(ragged.extend(taken)) == [
        row + lists[pick] for row, pick in zip(lists, picks, strict=True)
    ]


@given(st.lists(st.integers(0, 9), max_size=20), st.integers(1, 12))
def test_runs_cover_every_index_once(costs, budget):
    runs = split_by_cost(np.array(costs, int), budget)
    assert [index for run in runs for index in run] == list(range(len(costs)))
    assert all(sum(costs[index] for index in run[:-1]) < budget for run in runs)


@given(rows, st.booleans())
def test_a_node_is_one_distinct_context(lists, causal):
    trie = Trie.build(Ragged.from_lists(lists), causal=causal)
    contexts = {}
    for item, path in zip(trie.order, as_lists(trie.paths), strict=True):
        assert trie.tokens[path].tolist() == lists[item]
        for depth, node in enumerate(path):
            context = depth, tuple(lists[item][: depth + 1] if causal else lists[item])
            assert contexts.setdefault(node, context) == context
    assert len(set(contexts.values())) == len(contexts) == len(trie.tokens)


def test_the_concator_marks_cuts_and_skips_fields(tmp_path):
    tiny.tokenizer().save(str(tmp_path / "tokenizer.json"))
    tokenizer = load_tokenizer(tmp_path)
    columns = {"title": ["the the the the the", "a <s> {field}"], "category": ["sports", ""]}
    made, openings = concatenate(
        tokenizer, columns, limits={"category": 9, "title": 3}, opening="book:", marker="<{field}>"
    )
    assert tokenizer.decode(made[0]) == "book: <category> sports <title> the the the"
    assert [tokenizer.decode(made[n][: openings[n]]) for n in (0, 1)] == ["book: <category>", "book: <title>"]

    made, _ = concatenate(
        tokenizer, columns, limits={"category": 9, "title": 30}, opening="book:", marker="<{field}>"
    )
    assert tokenizer.decode(made[1]) == "book: <title> a <s> {field}"
    assert made[1].tolist().count(tokenizer.token_to_id("<s>")) == 1


def plan_of(fields, revision="a model"):
    template = {"opening": "{noun}:", "marker": "<{field}>"}
    return TokenizePlan(revision=revision, domain="book", fields=fields, concator=template, glove=None)


@pytest.mark.parametrize(
    "words",
    [("リーグ", "リーク"), ("कुल", "कल"), ("ข่าว", "ข้าว"), ("má", "mà", "ma"), ("мой", "мои"), ("año", "ano")],
)
def test_words_that_differ_by_a_mark_stay_whole_and_apart(words):
    tokenizer = learn_vocabulary(words)
    for form in ("NFC", "NFD"):
        texts = [unicodedata.normalize(form, word.upper()) for word in words]
        assert [tokenizer.encode(text).tokens for text in texts] == [[word] for word in words]


@pytest.mark.parametrize("model", [models.WordPiece, models.Unigram])
def test_an_encoder_that_cannot_read_most_titles_is_refused(model):
    pieces = ["[UNK]", "a", "kettle", "2"]
    if model is models.Unigram:
        tokenizer = Tokenizer(model([(piece, -1.0) for piece in pieces], unk_id=0))
    else:
        tokenizer = Tokenizer(model({piece: n for n, piece in enumerate(pieces)}, unk_token="[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    readable = ["a kettle ☕", "kettle 2"]
    unreadable = ["กาต้มน้ำไฟฟ้า 2 a"] * 3  # one token of three, but most of the text
    require_known_tokens(pl.Series("title", readable + unreadable[:2] + ["", ""]), tokenizer)
    with pytest.raises(OnceError, match="cannot read the title of 60% of the items"):
        require_known_tokens(pl.Series("title", readable + unreadable), tokenizer)


def test_a_field_that_no_item_has_adds_no_token():
    items = pl.DataFrame({"item_id": ["1", "2"], "title": ["the rug", ""], "brand": ["", ""]})
    tokenizer = tiny.tokenizer()
    wide = tokenize(items, tokenizer, plan_of({"brand": 8, "title": 20, "authors": 8}))
    assert wide.equals(tokenize(items, tokenizer, plan_of({"title": 20})))


@pytest.mark.parametrize("revision", ["a model", None])
def test_an_items_tokens_do_not_depend_on_its_row_or_batch(monkeypatch, revision):
    items = pl.DataFrame({"title": ["the cat sat", "", "a", "the cat sat", "b c"], "brand": list("x  yz")})
    plan = plan_of({"brand": 2, "title": 2}, revision)
    tokenizer = tiny.tokenizer()
    whole = tokenize(items, tokenizer, plan)
    monkeypatch.setattr("once.dire.concator.BATCH", 2)
    assert tokenize(items.reverse(), tokenizer, plan).reverse().equals(whole)


@pytest.mark.parametrize("language_model", [True, False])
def test_tokenize_says_what_each_limit_cut(workspace, llama, caplog, language_model):
    workspace.with_own_tables().set(encoder=llama if language_model else "words")
    titles = ["the the the the the the"] * 10 + ["the"] * 60
    (workspace.root / "items.csv").write_text(
        "\n".join(["id,title", *map("i{},{}".format, range(70), titles)])
    )
    workspace.override(dataset={"fields": {"title": 3, "description": 9}})
    with caplog.at_level("INFO", "once"):
        workspace.run(*workspace.stages_before("tokenize"), "tokenize")
    assert [line for line in caplog.messages if line.startswith("tokenize")] == [
        "tokenize: title: the limit of 3 tokens cut 10 of 70 items, and 25% of the tokens."
    ]
