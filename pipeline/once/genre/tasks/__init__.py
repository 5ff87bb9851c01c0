"""From a task's file to its questions, and from their answers to its table."""
