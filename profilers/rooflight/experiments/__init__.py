"""Whatever measures and analyses in turn: profile, compare, sweep, confirm, fix and import."""
