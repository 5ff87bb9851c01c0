"""The user's own item vectors: their file, and a model that reads them."""

import gzip
import json

import numpy as np
import polars as pl
import pytest
import torch

import once
from once.data.files.vectors import read_vectors
from once.errors import OnceError, RequestError
from once.serving.export import read_export, write_export
from once.serving.item_encoder import ItemEncoder
from once.steps.trained import read_bundle

IDS = [12, 7, 30]
VECTORS = np.array([[0.5, -1, 2e-5], [1, 0, 0], [0.25, 3, -4]], np.float32)
FRAME = pl.DataFrame({"item_id": IDS, "vector": VECTORS})
WANTED = pl.Series(["7", "12"])


def lines(row, header=None):
    rows = [
        row.format(n, *vector, n=place)
        for place, (n, vector) in enumerate(zip(IDS, VECTORS.tolist(), strict=True))
    ]
    return "\n".join([header, *rows] if header else rows)


TEXTS = {
    "wide.csv": lines("{},{},{},{}", "id,d0,d1,d2"),
    "pandas.csv": lines("{n},{},a title,{},{},{}", ",item_id,title,0,1,2"),
    "index.csv": lines("{},{},{},{}", ",0,1,2"),
    "trailing.csv": lines("{},{},{},{},", "Values,,,,\nid,d0,d1,d2,"),
    "named.csv": lines("{},{},{},{}", "id,sweet,sour,bitter"),
    "bare.tsv": lines("{}\t{}\t{}\t{}"),
    "lists.csv": lines('{},a title,"[{}, {}, {}]"', "item_id,title,embedding"),
    "printed.csv": lines('{},"[ {}  {}\n {} ]"', "product,features"),
    "recbole.item": lines("{}\t{} {} {}", "item_id:token\titem_emb:float_seq"),
    "objects.jsonl": lines('{{"id": {}, "values": [{}, {}, {}]}}'),
    "mapping.json": json.dumps(dict(zip(IDS, VECTORS.tolist(), strict=True))),
    "word2vec.vec": lines("{} {} {} {} ", "3 3"),
    "glove.txt.gz": lines("{} {} {} {}"),
}
WRITERS = {
    "arrays.parquet": FRAME.write_parquet,
    "lists.parquet": FRAME.cast({"vector": pl.List(pl.Float64), "item_id": pl.Float64})
    .reverse()
    .write_parquet,
    "wide.parquet": pl.DataFrame(VECTORS).with_columns(id=pl.Series(IDS)).write_parquet,
    "numbers.npz": lambda path: np.savez(path, VECTORS.astype(float), IDS),
    "texts.npz": lambda path: np.savez(path, ids=list(map(str, IDS)), embeddings=VECTORS),
}


@pytest.mark.parametrize("name", [*TEXTS, *WRITERS])
def test_each_form_gives_the_items_vectors_in_their_order(tmp_path, name):
    path = tmp_path / name
    if name in WRITERS:
        WRITERS[name](path)
    else:
        path.write_bytes(
            gzip.compress(TEXTS[name].encode()) if name.endswith(".gz") else TEXTS[name].encode()
        )
    np.testing.assert_array_equal(read_vectors(path, WANTED), VECTORS[[1, 0]])


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", "id,0,1\n7,1,2\nx12,3,4", "no vector for 1 of the 2 items, such as '12'"),
        ("a.csv", "id,0,1\n7,1,2\n12,3,4\n7,1,3", "two different vectors for the item '7'"),
        ("a.csv", "id,0,1\n7,1,2\n12,,4", "'12' holds something that is no finite number"),
        ("a.csv", 'id,vector\n7,"[1 2 ... 8]"\n12,"[1 2 3 4]"', "'7' holds something"),
        ("a.csv", 'id,vector\n7,"[1, 2]"\n12,[1]', "'12' is not a list of 2 numbers"),
        ("a.csv", "id\n7\n12", "has no vectors among its columns"),
        ("a.csv", "id,title\n7,Up\n12,It", "not a list of several numbers"),
        ("a.npy", "", "holds no item ids"),
        ("a.pkl", "", "is a pickle"),
        ("a.npz", "not a zip", "cannot be read"),
    ],
)
def test_a_bad_file_is_refused_with_the_cause(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(OnceError, match=message):
        read_vectors(tmp_path / name, WANTED)


def test_a_model_learns_from_the_vectors_and_takes_new_ones(workspace, tmp_path):
    """Each user keeps to one of ten groups of items, which only the vectors tell."""
    rng = np.random.default_rng(0)
    vectors = np.eye(12)[np.arange(300) % 10] + 0.05 * rng.normal(size=(300, 12))
    vectors[:, -1] = 0
    clicks = [f"u{user},{10 * n + user % 10}" for user in range(60) for n in rng.permutation(30)[:10]]
    (workspace.root / "clicks.csv").write_text("\n".join(["user,item", *clicks]))
    (workspace.root / "items.csv").write_text("\n".join(["id,title", *(f"{n},thing" for n in range(300))]))
    np.savez(workspace.root / "vectors.npz", ids=np.arange(300)[::-1], vectors=vectors[::-1])
    workspace.set(dataset="tables", source=".", encoder="llama-7b", augment="all")
    workspace.override(encoder={"vectors": "vectors.npz"}, recipe={"item_embedding": False})
    with pytest.raises(OnceError, match="set augment: none"):
        workspace.run("plan")
    workspace.set(augment="none").run(*workspace.stages)
    top_k = workspace.json("metrics.json")["top_k"]
    assert top_k["test"]["recall@20"] > 0.6 < top_k["baselines"]["text_similarity"]["recall@20"]

    write_export(read_bundle(workspace.paths), tmp_path / "export")
    bundle = read_export(tmp_path / "export")
    model = once.load(tmp_path / "export")
    assert {int(each.item_id) % 10 for each in model.similar({"vector": vectors[3].tolist()}, k=5)} == {3}
    with pytest.raises(RequestError, match="needs a `vector`"):
        model.recommend(history=["A title that the catalogue lacks"])
    encoder = ItemEncoder(bundle)
    encoder.warm_up()
    rows = [bundle.items["item_id"].to_pylist().index(name) for name in ("3", "4")]
    new = encoder.encode([{"vector": vectors[3].tolist()}, {"vector": json.dumps(vectors[4].tolist())}])
    torch.testing.assert_close(new, bundle.vectors.table[rows], atol=1e-4, rtol=1e-4)
    for vector in (None, [1, 2], [float("nan")] * 12, "words", {"a": 1}):
        with pytest.raises(RequestError, match="New needs a `vector` of 12 finite numbers"):
            encoder.encode([{"title": "New", "vector": vector}])
