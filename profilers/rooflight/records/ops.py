"""Groups of ONNX op types that several parts of the library treat alike."""

LINEAR_OPS = frozenset({"MatMul", "Gemm"})  # what exporters write for a float linear layer
BATCHED_MATMUL_OPS = frozenset({"MatMul", "FusedMatMul", "Einsum"})  # can multiply two activations, as attention does
QUANTIZED_MATMUL_OPS = frozenset({"MatMulInteger", "QLinearMatMul", "MatMulNBits"})
CONV_OPS = frozenset({"Conv", "ConvTranspose"})
QUANTIZED_CONV_OPS = frozenset({"ConvInteger", "QLinearConv"})
RECURRENT_OPS = frozenset({"LSTM", "GRU", "RNN"})
ATTENTION_OPS = frozenset({"Attention", "MultiHeadAttention", "GroupQueryAttention"})

# Ops whose work is mainly matrix products. A fused kernel that contains one is attributed to it.
PRODUCT_OPS = (
    LINEAR_OPS
    | BATCHED_MATMUL_OPS
    | QUANTIZED_MATMUL_OPS
    | CONV_OPS
    | QUANTIZED_CONV_OPS
    | RECURRENT_OPS
    | ATTENTION_OPS
)

# Ops whose output shares its input's memory.
VIEW_OPS = frozenset({"Reshape", "Flatten", "Squeeze", "Unsqueeze", "Identity"})
# Ops that a runtime folds into a neighbouring kernel without adding any arithmetic.
FOLDABLE_OPS = VIEW_OPS | {"Cast", "Transpose"}

ACTIVATION_OPS = frozenset({"Relu", "LeakyRelu", "Sigmoid", "HardSigmoid", "HardSwish", "Tanh", "Clip"})
POOL_OPS = frozenset({"MaxPool", "AveragePool", "GlobalMaxPool", "GlobalAveragePool"})

# These groups include the kernels that ONNX Runtime's optimizer makes, which an exported model seldom has.
FLOAT_MATMUL_KERNELS = LINEAR_OPS | {"FusedMatMul", "FusedGemm"}
FLOAT_CONV_KERNELS = CONV_OPS | {"FusedConv", "NhwcFusedConv"}
DYNAMIC_INTEGER_KERNELS = frozenset({"DynamicQuantizeMatMul", "MatMulIntegerToFloat"})  # their results are floats
QLINEAR_PRODUCT_KERNELS = frozenset({"QGemm", "QLinearMatMul", "QLinearConv", "QLinearConvTranspose"})
INTEGER_PRODUCT_KERNELS = (
    DYNAMIC_INTEGER_KERNELS
    | QLINEAR_PRODUCT_KERNELS
    | {"MatMulInteger", "ConvInteger", "QAttention", "DynamicQuantizeLSTM"}
)

# The domains of imported kernels that have no op type to be costed by, and are costed by their source nodes.
PARTITION_DOMAIN = "partition"  # a provider compiled it from nodes that the trace does not name
LAYER_DOMAIN = "layer"  # the trace gives no shapes for it, so its operands come from the model
