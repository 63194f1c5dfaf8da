"""What the gateway's benchmarks share: programs on loopback, a policy and a load."""
