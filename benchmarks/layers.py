"""Caching and finetuning at a model's shape, beside the plain implementation and the matmul peak.

It needs only torch, transformers, peft and pyarrow, and downloads nothing. On a GPU, from a checkout:

PYTHONPATH=pipeline python -m benchmarks.layers --model llama-7b --items 65000 --steps 20
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from tests.plain import PlainEncoder, last_states, load_model

from benchmarks import shapes
from benchmarks.measure import measure, timed
from once.arrays.numbering import distinct
from once.arrays.ragged import Ragged
from once.dire.architecture import Architecture
from once.dire.backbone import Backbone
from once.dire.caching import write_cache
from once.dire.hidden_states import HiddenStates
from once.dire.states import States
from once.dire.tuning import TopLayers
from once.encoders.dire import AttentionFusion
from once.models.history import AdditiveHistory
from once.models.interaction import Dot
from once.models.recommender import Recommender
from once.runtime.device import Compute
from once.runtime.environment import tune_process
from once.training.network import Network
from once.training.shown_items import ShownItems

TUNED, WIDTH, BATCH = 2, 64, 64
PLAIN_ITEMS, PLAIN_BATCH = 128, 4  # the plain implementation gets less work, so that it fits and ends


def cache(folder: Path, items: int, steps: int, compute: Compute) -> dict[str, float]:
    sequences = shapes.titles(items)
    seconds = timed(lambda: _write(folder / "model", sequences, folder / "cache", compute))
    states, model = States([folder / "cache"]), Architecture.read(folder / "model")
    work = 2 * model.layer_parameters * states.frozen_layers * (states.paths.values.max() + 1)
    return {"items/s": items / seconds, "FLOP/s": work / seconds}


def plain_cache(folder: Path, items: int, steps: int, compute: Compute) -> dict[str, float]:
    model, sequences = load_model(folder / "model", compute), shapes.titles(PLAIN_ITEMS)
    del model.layers[-TUNED:]
    seconds = min(timed(lambda: last_states(model, sequences)[0].cpu()) for _ in range(2))
    return {"items/s": PLAIN_ITEMS / seconds}


def train(folder: Path, items: int, steps: int, compute: Compute, plain: bool = False) -> dict[str, float]:
    """NAML under the paper's recipe. The backward pass of a LoRA layer counts as one more forward pass."""
    fast, clicks = _encoder(folder / "model", folder / "cache", compute), shapes.impressions(5000, items)
    network = Network(
        content=PlainEncoder(folder / "model", shapes.titles(items), fast) if plain else fast,
        recommender=Recommender(
            history_encoder=AdditiveHistory(width=WIDTH),
            interaction=Dot(),
            interests=None,
            embedded_items=0,
            width=WIDTH,
        ).to(compute.device),
        categories=shapes.categories(items),
    ).train()
    adam = torch.optim.Adam([each for each in network.parameters() if each.requires_grad], fused=True)
    objective = ShownItems(cases=clicks, batch_size=PLAIN_BATCH if plain else BATCH, negatives=4, seed=0)

    def run(numbers: range) -> float:
        for number in numbers:
            (loss := objective.loss(network, 0, number)).backward()
            adam.step()
            adam.zero_grad()
        return loss.item()

    if steps > 1:
        run(range(steps, steps + 1))  # to warm up
    seconds = timed(lambda: run(range(steps)))
    batches = (objective.batch(0, step, objective.generator(0, step)) for step in range(steps))
    used = (distinct(batch.users.history.values, batch.candidates) for batch in batches)
    nodes = sum(len(distinct(fast.hidden_states.states.paths.take(part).values)) for part in used)
    work = 4 * Architecture.read(folder / "model").layer_parameters * TUNED * nodes
    return {"samples/s": steps * objective.batch_size / seconds} | (
        {} if plain else {"FLOP/s": work / seconds}
    )


def plain_train(folder: Path, items: int, steps: int, compute: Compute) -> dict[str, float]:
    return train(folder, items, steps, compute, plain=True)


def agreement(folder: Path, items: int, steps: int, compute: Compute) -> dict[str, float]:
    """The vectors and gradients of 16 items, against those of the CPU in float32."""
    results = []
    for name, each in (("here", compute), ("exact", Compute(torch.device("cpu"), torch.float32))):
        _write(folder / "model", shapes.titles(16), folder / name, each)
        encoder = _encoder(folder / "model", folder / name, each).eval()
        for parameter in (learning := [part for part in encoder.parameters() if part.requires_grad]):
            parameter.data.copy_(
                0.01 * torch.randn(parameter.shape, generator=torch.Generator().manual_seed(0))
            )
        (vectors := encoder(np.arange(16))).square().sum().backward()
        gradients = torch.cat([part.grad.flatten() for part in learning if part.grad is not None])
        results.append([vectors.detach().flatten().cpu().double(), gradients.cpu().double()])
    cosines = (float(torch.cosine_similarity(*pair, dim=0)) for pair in zip(*results, strict=True))
    return dict(zip(("cosine of vectors", "of gradients"), cosines, strict=True))


PARTS = {part.__name__: part for part in (cache, plain_cache, train, plain_train, agreement)}


def _write(model: Path, sequences: Ragged, folder: Path, compute: Compute) -> None:
    folder.mkdir()
    backbone = Backbone(model, compute)
    write_cache(backbone, sequences, folder, frozen=backbone.architecture.depth - TUNED, dtype="bfloat16")


def _encoder(model: Path, folder: Path, compute: Compute) -> AttentionFusion:
    states = States([folder])
    top = TopLayers(Backbone(model, compute), frozen=states.frozen_layers).with_lora(
        rank=32, alpha=128, dropout=0.1
    )
    hidden_states = HiddenStates(
        states=states, top=top, skipped=np.zeros(len(states.paths), int), compute=compute
    )
    return AttentionFusion(hidden_states=hidden_states, width=WIDTH, standardize=False).to(compute.device)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--model", choices=shapes.MODELS, default="smollm2-135m")
    parser.add_argument("--depth", type=int, help="another number of layers")
    parser.add_argument("--items", type=int, default=4000)
    parser.add_argument("--steps", type=int, default=4)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS), help="cache comes first")
    parser.add_argument("--child", nargs=2, help=argparse.SUPPRESS)
    arguments, compute = parser.parse_args(), Compute.choose()
    tune_process()
    if arguments.child:
        name, folder = arguments.child
        figures = PARTS[name](Path(folder), arguments.items, arguments.steps, compute)
        if compute.device.type == "cuda":
            figures["GiB of the GPU"] = torch.cuda.max_memory_allocated() / 2**30
        return print(json.dumps(figures))

    peak, rates = compute.matmul_peak(), {}
    print(f"{arguments.model} on {compute.device} in {compute.dtype_name}: peak {peak / 1e9:,.0f} GFLOP/s")
    with tempfile.TemporaryDirectory() as scratch:
        shapes.write_model(Path(scratch, "model"), arguments.model, arguments.depth)
        for name in arguments.parts:
            _, memory, printed = measure("-m", __spec__.name, *sys.argv[1:], "--child", name, scratch)
            figures = json.loads(printed) | {"GiB": memory}
            rates[name] = next(iter(figures.values()))
            if "FLOP/s" in figures:
                figures["of the peak"] = figures.pop("FLOP/s") / peak
            if (fast := name.removeprefix("plain_")) != name and fast in rates:
                figures["times slower"] = rates[fast] / rates[name]
            print(
                f"{name:12}", ", ".join(f"{value:.4g} {unit}" for unit, value in figures.items()), flush=True
            )
    return None


if __name__ == "__main__":
    main()
