"""One folder for each runtime: its providers and what they can do, its sessions, and the readers of its traces."""
