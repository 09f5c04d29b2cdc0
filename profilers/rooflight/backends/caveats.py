"""The caveats shown beside a provider's name. Stored runs hold these strings, so do not change them."""

SOFTWARE, WINE, UNTRIED = "software adapter", "under Wine", "not yet run on hardware"
EMULATED = frozenset({SOFTWARE, WINE})
