"""The user's own code: a model, loss, metric, rule or appraisal. Only the user's terms or call name it."""

import pkgutil
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from alphatune.errors import InputError


@dataclass(frozen=True)
class Plugins:
    folder: Path
    """Searched before the installed packages, so that a module can sit beside its market file."""
    given: Mapping[str, Callable[..., Any]] = field(default_factory=dict)
    """Objects passed from Python, by the name that the terms know them by."""

    def find(self, path: str) -> Callable[..., Any]:
        if path in self.given:
            return self.given[path]
        sys.path.insert(0, str(self.folder))
        try:
            found: Callable[..., Any] = pkgutil.resolve_name(path)
        except Exception as error:
            raise InputError(f'cannot import "{path}": {type(error).__name__}: {error}') from error
        finally:
            sys.path.remove(str(self.folder))
        if not callable(found):
            raise InputError(f'"{path}" is not a function or a class')
        return found
