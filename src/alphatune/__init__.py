"""A federated-learning marketplace: train one model together, and pay those whose data helped."""

import importlib
from typing import TYPE_CHECKING

from alphatune.errors import AlphatuneError, InputError, RunError, VerificationError

if TYPE_CHECKING:
    from alphatune.api.demo import demo
    from alphatune.api.evaluation import Evaluation, evaluate
    from alphatune.api.market import Market
    from alphatune.api.result import Preview, Result, load, verify
    from alphatune.api.running import appraise, check, run, sweep
    from alphatune.auditing.running import audit
    from alphatune.mechanism.rules import Offers, Settlement
    from alphatune.proposal.init import init
    from alphatune.proposal.split import split
    from alphatune.serving.trained_model import TrainedModel, load_model

# Imported on first use, so that `--help` and `verify` start at once.
_HOMES = {
    "Evaluation": "api.evaluation",
    "Market": "api.market",
    "Offers": "mechanism.rules",
    "Settlement": "mechanism.rules",
    "Preview": "api.result",
    "Result": "api.result",
    "TrainedModel": "serving.trained_model",
    "appraise": "api.running",
    "audit": "auditing.running",
    "check": "api.running",
    "demo": "api.demo",
    "evaluate": "api.evaluation",
    "init": "proposal.init",
    "load": "api.result",
    "load_model": "serving.trained_model",
    "run": "api.running",
    "split": "proposal.split",
    "sweep": "api.running",
    "verify": "api.result",
}

__all__ = [
    "AlphatuneError",
    "Evaluation",
    "InputError",
    "Market",
    "Offers",
    "Preview",
    "Result",
    "RunError",
    "Settlement",
    "TrainedModel",
    "VerificationError",
    "appraise",
    "audit",
    "check",
    "demo",
    "evaluate",
    "init",
    "load",
    "load_model",
    "run",
    "split",
    "sweep",
    "verify",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'alphatune' has no attribute {name!r}")
        return getattr(importlib.import_module(f"alphatune.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
