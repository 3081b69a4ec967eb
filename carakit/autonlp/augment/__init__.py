"""The eight augmenters, behind one interface."""
