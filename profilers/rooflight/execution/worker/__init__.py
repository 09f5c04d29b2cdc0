"""The code that runs inside a worker. It may import only the standard library, NumPy and the runtime."""
