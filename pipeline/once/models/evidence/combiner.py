"""A small network that weighs the evidence for each item of a shortlist."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, silu

FOLDS = 3
HIDDEN = 48
BATCH = 64
PASSES = 12
MOST_STEPS = 900
LEARNING_RATE = 0.01
WEIGHT_DECAY = 1.0
FEWEST_CASES = 30  # for each fold
TRUSTS = (0.0, 0.25, 0.5, 0.75, 1.0)
DISCOUNTS = (0.0, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3)  # of a score, for each unit of an item's log count
LIMIT = 8.0  # of a standardised feature


class Combiner(nn.Module):
    """Corrects a shortlist's scores by a linear model plus a perceptron over each item's features.

    It is the mean of `FOLDS` members, each fitted without one fold of the users. So a case that it was fitted
    on can still be scored fairly, and `trust` can shrink a correction that does not help unseen users.
    """

    mean: Tensor
    scale: Tensor
    trust: Tensor

    def __init__(self, features: int) -> None:
        super().__init__()
        self.hidden = nn.Parameter(torch.randn(FOLDS, features, HIDDEN) / (3 * features) ** 0.5)
        self.bias = nn.Parameter(torch.zeros(FOLDS, 1, HIDDEN))
        self.output = nn.Parameter(torch.zeros(FOLDS, HIDDEN, 1))
        self.linear = nn.Parameter(torch.zeros(FOLDS, features, 1))
        self.register_buffer("mean", torch.zeros(features))
        self.register_buffer("scale", torch.zeros(features))
        self.register_buffer("trust", torch.zeros(()))

    @staticmethod
    def of(state: Mapping[str, Tensor]) -> "Combiner":
        """The combiner whose `state_dict` this is."""
        combiner = Combiner(len(state["mean"]))
        combiner.load_state_dict(state)
        return combiner.requires_grad_(False)

    def forward(self, features: Tensor, users: Tensor | None = None) -> Tensor:
        """From `[B, K, F]` to `[B, K]`. With `users`, each is scored by the member that never saw them."""
        standard = self._standardized(features)
        members = torch.stack([self._member(fold, standard) for fold in range(FOLDS)])
        own = members.mean(dim=0) if users is None else members[users % FOLDS, torch.arange(len(users))]
        return self.trust * own

    def fit(
        self, features: Tensor, scores: Tensor, targets: Tensor, users: Tensor, popularity: int | None = None
    ) -> None:
        """Learn to lift each case's target, given by its place, to the top of its `[B, K]` scores.

        The feature `popularity` is then discounted as far as costs no nDCG@10. Where many items are about
        equally likely, that gives the slots to the rare and the new.
        """
        folds = users % FOLDS
        if folds.bincount(minlength=FOLDS).min() < FEWEST_CASES:
            return
        some = features[:: max(1, len(features) // 1000)].flatten(0, 1)
        spread = some.std(dim=0)
        self.mean = some.mean(dim=0)
        self.scale = torch.where(spread > 1e-4, 1 / spread, 0)  # a constant feature teaches nothing
        standard = self._standardized(features)
        learnt_from = [torch.where(folds != fold)[0] for fold in range(FOLDS)]
        steps = min(MOST_STEPS, max(50, PASSES * len(learnt_from[0]) // BATCH))
        optimizer = torch.optim.AdamW(self.parameters(), LEARNING_RATE, weight_decay=WEIGHT_DECAY, fused=True)
        for step in range(steps):
            optimizer.param_groups[0]["lr"] = LEARNING_RATE * (1 - step / steps)
            optimizer.zero_grad()
            for fold, cases in enumerate(learnt_from):
                batch = cases[torch.randint(len(cases), (BATCH,))]
                logits = scores[batch] + self._member(fold, standard.index_select(0, batch))
                cross_entropy(logits, targets[batch]).backward()
            optimizer.step()
        with torch.no_grad():
            self.trust.fill_(1)
            corrections = torch.cat(list(map(self, features.split(256), users.split(256))))
            self.trust.fill_(
                min(TRUSTS, key=lambda trust: float(cross_entropy(scores + trust * corrections, targets)))
            )
            if popularity is not None and self.trust * self.scale[popularity]:
                discount = _free_discount(
                    scores + self.trust * corrections, features[..., popularity], targets
                )
                self.linear[:, popularity] -= discount / (self.trust * self.scale[popularity])

    def _standardized(self, features: Tensor) -> Tensor:
        return (features - self.mean).mul_(self.scale).clamp_(-LIMIT, LIMIT)

    def _member(self, fold: int, standard: Tensor) -> Tensor:
        rows = standard.flatten(0, 1)
        hidden = silu(torch.addmm(self.bias[fold], rows, self.hidden[fold]))
        return (hidden @ self.output[fold, :, 0] + rows @ self.linear[fold, :, 0]).view(standard.shape[:2])


def _free_discount(scores: Tensor, log_counts: Tensor, targets: Tensor) -> float:
    """The largest of `DISCOUNTS` under which these cases' nDCG@10 is no lower than with none."""

    def ndcg(discount: float) -> float:
        discounted = scores - discount * log_counts
        above = (discounted > discounted.gather(1, targets[:, None])).sum(dim=1)
        return float(((above < 10) / (above + 2).log2()).mean())

    return max(discount for discount in DISCOUNTS if ndcg(discount) >= ndcg(0))
