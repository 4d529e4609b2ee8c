"""Running requests on the workers of a Dask cluster. Their files travel by content hash."""
