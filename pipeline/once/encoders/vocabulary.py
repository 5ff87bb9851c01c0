"""The vocabulary of `encoder: words`."""

from collections.abc import Iterable, Sequence

import numpy as np
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, trainers

from once.arrays.ragged import Array, Ragged
from once.dire.concator import in_batches

UNKNOWN = "[unknown]"
MAX_WORDS = 100_000  # the most frequent


def learn_vocabulary(texts: Iterable[str]) -> Tokenizer:
    """A tokenizer of lower-case words. Marks stay, since they tell words apart in Japanese, Hindi or Thai."""
    tokenizer = Tokenizer(models.WordLevel(unk_token=UNKNOWN))
    tokenizer.normalizer = normalizers.Sequence(
        [normalizers.NFC(), normalizers.BertNormalizer(lowercase=True, strip_accents=False)]
    )
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    trainer = trainers.WordLevelTrainer(vocab_size=MAX_WORDS, special_tokens=[UNKNOWN], show_progress=False)
    tokenizer.train_from_iterator(texts, trainer)
    return tokenizer


def split_words(tokenizer: Tokenizer, texts: Sequence[str], limit: int) -> tuple[Ragged, Array]:
    """The first `limit` words of each text, and how many words each has in all."""
    parts = [Ragged.from_lists([])]
    lengths: list[int] = []
    for batch in in_batches(texts):
        encodings = tokenizer.encode_batch_fast(batch)
        parts.append(Ragged.from_lists([encoding.ids[:limit] for encoding in encodings]))
        lengths += map(len, encodings)
    return Ragged.stack(parts), np.array(lengths, np.int64)
