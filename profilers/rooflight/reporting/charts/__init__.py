"""One chart a file. Each builds its data, draws it, and says in `HOW_TO_READ` how to read it."""
