"""The `fuse-rotary` fix: `plan` maps an instance onto the op, `tables` vouches for cos and sin, `emit` writes it."""
