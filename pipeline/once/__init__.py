"""ONCE: content-based recommendation boosted by a prompted LLM and an open one."""
