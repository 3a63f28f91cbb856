"""Fits the constants of the cost model in `passes/schedule/cost.py` to timings on a GPU."""
