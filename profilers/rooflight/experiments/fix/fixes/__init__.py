"""The rewrites, one a file."""

from rooflight.experiments.fix.fixes import (
    drop_nan_guards,
    fix_dims,
    fuse_rotary,
    fuse_transformer,
    set_accuracy_level,
    unlist_weights,
    zero_denormals,
)

# In the order of trial. Weights must be constants, and the guards gone, before a fusion's pattern can match.
_MODULES = (
    unlist_weights,
    zero_denormals,
    drop_nan_guards,
    fuse_rotary,
    fuse_transformer,
    set_accuracy_level,
    fix_dims,
)
REWRITES = {module.ID: module.variants for module in _MODULES}
