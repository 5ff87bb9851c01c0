"""Where replies are kept, so that none is paid for twice."""
