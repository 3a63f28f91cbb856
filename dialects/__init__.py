"""The `fusion` and `tile` dialects, and the values that their attributes hold."""
