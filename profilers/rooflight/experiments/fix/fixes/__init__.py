"""The fixes, one a file."""

from rooflight.experiments.fix.fixes import fix_dims, fuse_rotary, fuse_transformer, narrow_dtype

# In the order of trial. Narrowing comes before the transformer fusions, which would hide weights from it.
FIXES = {fix.ID: fix.variants for fix in (fuse_rotary, narrow_dtype, fuse_transformer, fix_dims)}
