"""The summarizer, the profiler, the generator and their chain."""
