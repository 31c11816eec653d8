"""Results of cells that are made by hand, for the tests of tables and figures."""

import numpy as np

from sweeps.stages.base import Result
from sweeps.stages.evaluate import CDF_EDGES, JUDGED


def cell(params, truth, statuses=None, **estimates):
    """By estimator, each document's estimate. Its interval reaches 0.1 either way."""
    count = len(next(iter(estimates.values())))
    arrays = {"cdf": CDF_EDGES[1:], "tokens": np.full(count, 100), "truth": np.full(count, truth)}
    metrics = {"truth": truth, "scored_tokens": 100 * count, "scored_share": 1.0}
    for name, own in estimates.items():
        answers = arrays[f"answers/{name}"] = np.full(count, np.nan, [(field, float) for field in JUDGED])
        answers["estimate"], answers["low"], answers["high"] = np.add.outer([0, -0.1, 0.1], own)
        metrics |= {f"{name}/estimate": np.nanmean(own), f"{name}/abs_error": abs(np.nanmean(own) - truth)}
    return params, Result(arrays, {"metrics": metrics, "statuses": statuses or {}, "document_seconds": {}})


def entries(table):
    return [dict(zip(table.columns, row, strict=True)) for row in table.rows]
