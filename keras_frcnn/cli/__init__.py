"""The `keras-frcnn` command: one module for each subcommand."""
