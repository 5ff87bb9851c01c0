"""Ragged arrays, the trie and the natural concator."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

import tiny
from once.arrays.ragged import Ragged, split_by_cost
from once.dire.concator import concatenate, load_tokenizer
from once.dire.trie import Trie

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
