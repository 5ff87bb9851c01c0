"""DIRE: an open LLM, frozen below and tuned on top, encodes the items (section 3 of the paper)."""
