"""Costs a fused kernel from the nodes of the model that it stands for."""

PRODUCT_OPS = frozenset(
    {
        *("MatMul", "Gemm", "Einsum", "MatMulInteger", "QLinearMatMul", "MatMulNBits", "FusedMatMul"),
        *("Conv", "ConvTranspose", "ConvInteger", "QLinearConv", "LSTM", "GRU", "RNN"),
        *("Attention", "MultiHeadAttention", "GroupQueryAttention"),
    }
)
VIEW_OPS = frozenset({"Reshape", "Flatten", "Squeeze", "Unsqueeze", "Identity"})
