"""Speed, memory and accuracy, each beside a peer. See docs/reference/benchmarks.md."""
