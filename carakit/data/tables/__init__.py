"""Reading a user's own table. `reader` is the way in; each format's module turns a source into a `Table`."""
