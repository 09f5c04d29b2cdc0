"""Fuses rotary embeddings: `plan` maps each onto the fused op, `tables` checks cos and sin, `emit` builds nodes."""
