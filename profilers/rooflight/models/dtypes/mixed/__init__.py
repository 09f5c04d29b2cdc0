"""Mixed precision: recipes for single layers, what they need from calibration, and the error that each adds."""
