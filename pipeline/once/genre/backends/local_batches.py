"""How the local back end groups its work. Estimates read this too, so it imports no torch."""

BATCH_TOKENS = 16384  # prompts and longest replies; fixed, so that batches are the same on every machine
STEP_TOKENS = 32  # of one prompt in one step
LONGEST_REPLY = 2  # in a batch, as a multiple of a typical one


def likely_steps(prompt_tokens: float, reply_tokens: int, max_tokens: int) -> float:
    """One request's share of the forward passes of its batch, which lasts as long as its longest reply."""
    steps = prompt_tokens / STEP_TOKENS + min(LONGEST_REPLY * reply_tokens, max_tokens)
    return steps * (prompt_tokens + max_tokens) / BATCH_TOKENS
