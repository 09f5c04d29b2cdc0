"""The one door to the library, for the command line, the workbench and notebooks."""
