"""AutoNLP: augment the rare class, train a random pool of learners, pick a few by mRMR, and stack them."""
