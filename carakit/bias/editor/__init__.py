"""An editor: it keeps a text, and makes the few fluent changes that move it along a signature."""
