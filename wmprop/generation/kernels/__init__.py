"""The work over a whole vocabulary or cache. `cpu` is in Numba; `device` mirrors it in torch."""
