"""Kinds of node in the model, for telling what a fused kernel stands for."""

PRODUCT_OPS = frozenset({
    *("MatMul", "Gemm", "Einsum", "MatMulInteger", "QLinearMatMul", "MatMulNBits", "FusedMatMul"),
    *("Conv", "ConvTranspose", "ConvInteger", "QLinearConv", "LSTM", "GRU", "RNN"),
    *("Attention", "MultiHeadAttention", "GroupQueryAttention"),
})  # fmt: skip
# A runtime folds these into whatever is near, at no cost in arithmetic.
PASSENGER_OPS = frozenset({"Reshape", "Flatten", "Squeeze", "Unsqueeze", "Identity", "Cast", "Transpose"})
