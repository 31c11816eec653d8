"""The settings of a sweep as a whole. None of them changes a result."""

import os
from typing import Annotated, Literal

from pydantic import Field, StrictBool, field_validator

from sweeps.config.figures import DEFAULT_FIGURES, FigureNames
from sweeps.config.schema import Count, Number, Settings


class ClusterOptions(Settings):
    address: str | None = None
    gpus: Literal["auto"] | Annotated[Number, Field(ge=0)] = "auto"
    cpus: Count | None = None
    wait_seconds: Annotated[Number, Field(ge=0)] = 600
    share_hub_token: StrictBool = False

    @field_validator("gpus")
    @classmethod
    def _whole_above_one(cls, gpus: str | float) -> str | float:
        if isinstance(gpus, float) and gpus > 1 and not gpus.is_integer():
            raise ValueError("should be whole when above 1")
        return gpus

    @property
    def remote(self) -> str | None:
        address = self.address or os.environ.get("RAY_ADDRESS")
        return None if address in ("", "local") else address


class TrackingOptions(Settings):
    uri: str | None = None
    experiment: str = "wmprop"
    artifacts: str | None = None


class SweepOptions(Settings):
    cluster: ClusterOptions = ClusterOptions()
    tracking: TrackingOptions = TrackingOptions()
    cache_dir: str = "wmprop-cache"
    key_file: str | None = None
    export_references: str | None = None
    dry_run: StrictBool = False
    figures: FigureNames = DEFAULT_FIGURES
    x_axis: str | None = None


OF_THE_SWEEP = tuple(SweepOptions.model_fields)
