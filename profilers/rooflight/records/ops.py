"""Kinds of node in the model, for telling what a fused kernel stands for."""

PRODUCT_OPS = frozenset({
    *("MatMul", "Gemm", "Einsum", "MatMulInteger", "QLinearMatMul", "MatMulNBits", "FusedMatMul"),
    *("Conv", "ConvTranspose", "ConvInteger", "QLinearConv", "LSTM", "GRU", "RNN"),
    *("Attention", "MultiHeadAttention", "GroupQueryAttention"),
})  # fmt: skip
VIEW_OPS = frozenset({"Reshape", "Flatten", "Squeeze", "Unsqueeze", "Identity"})
# A runtime folds these into whatever is near, at no cost in arithmetic.
PASSENGER_OPS = VIEW_OPS | {"Cast", "Transpose"}
