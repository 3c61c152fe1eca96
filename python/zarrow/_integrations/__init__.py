"""Glue for xarray and Dask. Nothing here is imported until it is used."""
