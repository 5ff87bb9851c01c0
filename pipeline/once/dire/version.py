"""The version of the cached numbers, which stands in the cache's key in place of the code."""

# Raise it whenever the same tokens, model, split layer and dtype would give other hidden states.
# `test_the_cached_numbers_are_those_of_this_version` fails until you do.
STATES_VERSION = 1
