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

- It knows the items and users of its training data as they were then. It reads any other item by its text.
- Scores rank items for one user. They are not probabilities.
- `users.parquet` holds each user's id and all that they read, and `items.parquet` holds the titles. Share
  this folder only as the data's terms allow. Any `base` folder is under that language model's own licence.
"""


def model_card(bundle: Bundle, metrics: dict[str, Any] | None) -> str:
    plan, sizes = bundle.manifest.plan, bundle.manifest.sizes
    tuning = f"{plan.tuned_layers} layers tuned{' with LoRA' * plan.lora}"
    facts = [
        ["Model", f"{plan.model.name}, recipe {plan.recipe.name}, seed {bundle.seed}"],
        ["Content encoder", f"The language model in base, with {tuning}" if plan.revision else "Words"],
        ["Items", f"{sizes.items:,} of the kind {plan.text.domain}, read by {', '.join(plan.text.fields)}"],
        ["Users", f"{len(bundle.users):,}"],
    ]
    results = "It had not been evaluated when it was exported."
    if metrics:
        rows = {f"The mean of seeds {plan.seeds}": metrics["test"], **metrics["baselines"]}
        results = markdown(
            [f"On {metrics['test']['impressions']:,} test impressions", "AUC", "MRR", "nDCG@10"],
            [
                [name, *(f"{row[metric]:.4f}" for metric in ("auc", "mrr", "ndcg@10"))]
                for name, row in rows.items()
            ],
        )
    return CARD.format(facts=markdown(["", ""], facts), results=results)
