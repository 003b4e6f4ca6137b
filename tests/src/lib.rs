//! The harness, fault test and benchmarks that drive real Flumen processes.
