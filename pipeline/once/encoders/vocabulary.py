"""The vocabulary of `encoder: words`."""

from collections.abc import Iterable, Sequence

from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, trainers

from once.arrays.ragged import Ragged

UNKNOWN = "[unknown]"
MAX_WORDS = 100_000  # the most frequent


def learn_vocabulary(texts: Iterable[str]) -> Tokenizer:
    tokenizer = Tokenizer(models.WordLevel(unk_token=UNKNOWN))
    tokenizer.normalizer = normalizers.BertNormalizer(lowercase=True)
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    trainer = trainers.WordLevelTrainer(vocab_size=MAX_WORDS, special_tokens=[UNKNOWN], show_progress=False)
    tokenizer.train_from_iterator(texts, trainer)
    return tokenizer


def split_words(tokenizer: Tokenizer, texts: Sequence[str], limit: int) -> Ragged:
    return Ragged.from_lists([encoding.ids[:limit] for encoding in tokenizer.encode_batch_fast(list(texts))])
