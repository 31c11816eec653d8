"""`cluster.share_hub_token`: the driver's login to the model hub, lent to the workers of a cluster.

It travels as an argument of each call. Ray would log it, and show it in its record of the job, as part of a runtime
environment, and keep it on the head as an argument of an actor's constructor.
"""

import os
from dataclasses import dataclass, field, replace

from sweeps.config.options import ClusterOptions
from sweeps.execution.work import Failure
from wmprop.checks import InputError
from wmprop.hub import LOG_IN

# What wmprop.hub and transformers say of a gated or private model.
REFUSALS = (LOG_IN, "gated repo", "private repository")
ADVICE = "The cluster's nodes download models themselves: add cluster.share_hub_token=true, or log in on each"


@dataclass(frozen=True)
class HubToken:
    secret: str | None = field(default=None, repr=False)
    withheld: bool = False
    """Whether the workers lack the driver's login. Those of a private Ray have its files and its environment."""

    @classmethod
    def of(cls, options: ClusterOptions) -> "HubToken":
        if not (options.remote and options.share_hub_token):
            return cls(withheld=bool(options.remote))
        from huggingface_hub import get_token

        if not (secret := get_token()):
            raise InputError(f"cluster.share_hub_token=true, but this machine has no token: {LOG_IN}")
        return cls(secret)

    def log_in(self) -> None:
        """In a worker, which Ray gives to no other job."""
        if self.secret:
            os.environ["HF_TOKEN"] = self.secret

    def explained(self, failure: Failure) -> Failure:
        """As it may be shown and recorded."""
        if self.secret:
            message, details = (text.replace(self.secret, "***") for text in (failure.message, failure.details))
            return replace(failure, message=message, details=details)
        if self.withheld and any(words in failure.message for words in REFUSALS):
            return replace(failure, message=f"{failure.message}\n{ADVICE}")
        return failure
