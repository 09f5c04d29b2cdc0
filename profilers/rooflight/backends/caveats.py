"""The caveats shown beside a provider's name. Stored runs hold these strings, so do not change them."""

SOFTWARE, WINE = "software adapter", "under Wine"
EMULATED = frozenset({SOFTWARE, WINE})
