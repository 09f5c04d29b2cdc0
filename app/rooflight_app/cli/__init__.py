"""The command line, one command a file. Commands import what they need when they run, so that help is quick."""
