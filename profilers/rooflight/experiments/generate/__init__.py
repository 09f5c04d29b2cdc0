"""Times a whole answer of one or more decoders, and sets their predictions against the first one's."""
