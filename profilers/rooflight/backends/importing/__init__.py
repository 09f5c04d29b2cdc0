"""What the backends' importers share."""
