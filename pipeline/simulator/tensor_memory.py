class TensorMemory:
    pass
