"""NumPy, MATLAB, HDF5 and Zarr."""
