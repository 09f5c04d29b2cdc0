"""A folder a runtime: its providers and what they can do, its sessions, and the readers of its traces."""
