import gzip

import numpy as np
import pytest
from safetensors.torch import load_file

from once.data.files.glove import read_glove
from once.dire.concator import load_tokenizer
from once.errors import OnceError

WORDS = {"paris": 0, ".": 1, "absent": 2}


@pytest.mark.parametrize(
    "content",
    [
        b"paris 1 2\n. 3 4\nother 5 6\n",
        b"\xef\xbb\xbf3 2\r\nParis 9 9\r\nparis 1 2 \r\nPARIS 8 8\r\n\r\n. 3 4\r\n. . . 7 7",
        gzip.compress(b"Paris\t1\t2\n.\t3\t4\n"),
    ],
    ids=["plain", "fasttext", "gzip"],
)
def test_each_word_gets_its_own_vector(tmp_path, content):
    path = tmp_path / ("vectors.txt.gz" if content.startswith(b"\x1f") else "vectors.txt")
    path.write_bytes(content)
    np.testing.assert_array_equal(read_glove(path, WORDS), [[1, 2], [3, 4], [np.nan, np.nan]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (". 1 2\nparis 1", "line 2"),
        (". 1 2\nparis 1 nan", "line 2"),
        ("other 1 2", "none of the items' words"),
    ],
)
def test_a_broken_file_is_named(tmp_path, text, message):
    (tmp_path / "vectors.txt").write_text(text)
    with pytest.raises(OnceError, match=message):
        read_glove(tmp_path / "vectors.txt", WORDS)


def test_training_starts_from_the_file(workspace):
    (workspace.root / "vectors.txt").write_text("sports 1 2 3\n")
    workspace.override(encoder={"glove": "vectors.txt"}, recipe={"word_lr": 1e-9}).run()
    row = load_tokenizer(workspace.root / "data/tokenize").token_to_id("sports")
    learnt = load_file("data/train/seed-0.safetensors")["content.embedding.weight"]
    assert learnt[row].tolist() == pytest.approx([1, 2, 3])
