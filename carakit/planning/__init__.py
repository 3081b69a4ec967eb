"""Before a long run: what it would cost, and a rehearsal of it."""
