"""Inputs with no set-up: their sizes and values, worked out from what the graph does with them."""
