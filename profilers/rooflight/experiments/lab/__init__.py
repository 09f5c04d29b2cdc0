"""Has a lab's members take whole measurements. No module here imports Dask before a lab is really used."""
