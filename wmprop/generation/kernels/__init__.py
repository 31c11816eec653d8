"""The work over a whole vocabulary or cache: `cpu` in Numba, mirrored by `device` in torch and fused in Triton."""
