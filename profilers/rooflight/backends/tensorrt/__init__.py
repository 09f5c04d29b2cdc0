"""Reads the profiles that NVIDIA TensorRT's trtexec writes. Rooflight does not run trtexec itself."""
