"""Estimates the texts of Parquet files on Ray Data. Only the driver writes, and it merges the subtotals in order."""

import logging
import pickle
import warnings
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import pyarrow as pa

from sweeps import signals
from sweeps.code.shipping import UserCode
from sweeps.config.options import ClusterOptions
from sweeps.execution.cluster.connection import connect
from wmprop.checks import InputError
from wmprop.documents.parquet import ParquetFiles, estimate_table
from wmprop.documents.records import Columns
from wmprop.documents.subtotals import Subtotal
from wmprop.documents.texts import TextEstimator

# About two seconds of work, for documents of 500 tokens.
ROWS_PER_TASK = 1000


class Keeper:
    """An actor that hands the workers what they need.

    Ray records an operator's arguments and an actor's constructor, and its object store spills to disk. A small
    argument or result of an actor's method only passes between two processes, so that is how the key travels.
    """

    def __init__(self, *public: Any) -> None:
        self._public, self._watermark = public, None

    def keep(self, watermark: Any) -> None:
        self._watermark = watermark

    def public(self) -> tuple[Any, ...]:
        return self._public

    def watermark(self) -> Any:
        return self._watermark


def scan(
    files: ParquetFiles, columns: Columns, estimator: TextEstimator, options: ClusterOptions
) -> Generator[tuple[pa.Table, Subtotal], None, None]:
    """What `estimate_table` gives for each part of the files."""
    with connect(options, UserCode(set(), set())), _quiet():
        import ray.data
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        signals.catch_again()  # Ray has set a handler of its own
        context = ray.data.DataContext.get_current()
        context.enable_progress_bars = False
        # The rows are numbered as they come. The newer reader packs row groups into bins, and starts eight actors.
        context.execution_options.preserve_order, context.use_datasource_v2 = True, False
        here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
        keeper = ray.remote(num_cpus=0, scheduling_strategy=here)(Keeper).remote(
            estimator.tokenizer, estimator.tokenizer.encode_special_tokens, estimator.reference
        )
        try:
            ray.get(keeper.keep.remote(estimator.watermark))
            rows = ray.data.read_parquet(
                files.paths,
                filesystem=files.system,
                columns=files.schema.names,
                include_paths=True,
                partitioning=None,
                file_extensions=None,
            )
            rows = rows.repartition(target_num_rows_per_block=ROWS_PER_TASK)
            parts = rows.map_batches(_estimate, fn_args=(keeper, columns), batch_size=None, batch_format="pyarrow")
            for part in parts.iter_rows():
                yield pickle.loads(part["pickled"])
        except (ray.exceptions.RayError, pa.ArrowException) as error:
            raise InputError(f"the scan failed: {str(error).strip().splitlines()[-1]}") from None


@contextmanager
def _quiet() -> Iterator[None]:
    logging.disable(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"):  # Ray Data's advice on tuning
            yield
    finally:
        logging.disable(logging.NOTSET)


def _estimate(table: pa.Table, keeper: Any, columns: Columns) -> pa.Table:
    part = pickle.dumps(estimate_table(_estimator(keeper), table, columns))
    return pa.table({"pickled": pa.array([part], pa.large_binary())})


@lru_cache(maxsize=1)
def _estimator(keeper: Any) -> TextEstimator:
    import ray

    (tokenizer, splits, reference), watermark = ray.get([keeper.public.remote(), keeper.watermark.remote()])
    tokenizer.encode_special_tokens = splits  # which pickling loses
    return TextEstimator(tokenizer, watermark, reference=reference)
