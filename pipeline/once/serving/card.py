"""The model card of an exported folder."""

from typing import Any

from once.runtime.text_tables import markdown
from once.serving.bundle import Bundle

CARD = """\
# A recommender trained with once

{facts}

```python
import once

model = once.load("path/to/this/folder")
model.recommend(history=["a title", "another title"], k=10)
```

## Results

{results}

## Limits

- It knows the items and users of its training and its updates. It reads any other item by its text.
- Scores rank items for one user. They are not probabilities.
- {users}
- `items.parquet` holds the titles. Share this folder only as the data's terms allow. Any `base` folder is
  under that language model's own licence.
"""
WITH_USERS = "`users.parquet` holds each user's id and all that they read."
WITHOUT_USERS = (
    "It holds no user's id, events or profile: only weights and totals that were learnt from them."
)


def model_card(bundle: Bundle) -> str:
    config = bundle.config
    tuning = f"{config.tuned_layers} layers tuned{' with LoRA' if config.lora else ''}"
    fields = ", ".join(config.text.fields)
    plain = "The user's own item vectors" if config.vectors else "Words"
    facts = [
        ["Model", f"{config.name}, recipe {config.recipe}, seed {bundle.seed}"],
        ["Content encoder", f"The language model in base, with {tuning}" if config.cache.revision else plain],
        ["Items", f"{len(bundle.items):,} of the kind {config.text.domain}, read by {fields}"],
        ["Users", f"{len(bundle.users.ids):,}"],
    ]
    results = (
        _results(bundle.metrics) if bundle.metrics else "It had not been evaluated when it was exported."
    )
    if bundle.metrics and bundle.final_fit:
        results += "\n\nThe model then went on to learn from the held-out rows too."
    past = bundle.provenance
    if past.added_events or past.added_items:
        results += (
            f"\n\nUpdates have since added {past.added_events:,} events and {past.added_items:,} items."
        )
    users = WITH_USERS if len(bundle.users.ids) else WITHOUT_USERS
    return CARD.format(facts=markdown(["", ""], facts), results=results, users=users)


def _results(metrics: dict[str, Any]) -> str:
    figures = metrics.get("top_k", metrics)
    if "top_k" in metrics:
        title = f"On {figures['test']['cases']:,} test cases, over the whole catalogue"
        columns = {"recall@10": "Recall@10", "ndcg@10": "nDCG@10"}
    else:
        title = f"On {figures['test']['impressions']:,} test impressions"
        columns = {"auc": "AUC", "mrr": "MRR", "ndcg@10": "nDCG@10"}
    rows = {f"The mean of seeds {', '.join(metrics['auc_by_seed'])}": figures["test"], **figures["baselines"]}
    cells = [[name, *(f"{row[metric]:.4f}" for metric in columns)] for name, row in rows.items()]
    return markdown([title, *columns.values()], cells)
