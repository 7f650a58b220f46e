"""Speed, memory and accuracy, each beside a peer. See docs/benchmarks.md."""
