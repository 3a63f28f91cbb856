"""The parts of `fusion-opt`."""
