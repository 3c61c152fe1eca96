"""Races zarrow against other Zarr readers. `make bench ARGS=--help` lists the options."""
