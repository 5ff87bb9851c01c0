"""GENRE: a prompted LLM enriches the data (section 4 of the paper)."""
