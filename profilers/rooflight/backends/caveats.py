"""What is shown beside a provider's name. Runs store these, so they never change."""

SOFTWARE, WINE, UNTRIED = "software adapter", "under Wine", "not yet run on hardware"
EMULATED = frozenset({SOFTWARE, WINE})
