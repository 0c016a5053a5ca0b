"""What tests and benchmarks share: peers, a scripted node and checks. It is not installed."""
