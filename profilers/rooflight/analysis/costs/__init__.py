"""Models the bytes that a kernel must move and the FLOPs that it must do, from its op, shapes and dtypes."""
