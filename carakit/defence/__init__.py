"""Find biased rows in labelled data, and take them out."""
