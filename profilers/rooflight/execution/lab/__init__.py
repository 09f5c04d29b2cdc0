"""Joins machines into a lab on Dask, and carries requests, files and answers between them.

Only `network`, `hub`, `member` and `client` import Dask. Call `extra.require` before importing one of them.
"""
