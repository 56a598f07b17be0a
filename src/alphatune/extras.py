"""The heavy libraries that only some markets need, each of which an extra of the package installs."""

import importlib
import importlib.util
from types import ModuleType

from alphatune.errors import InputError
from alphatune.wording import gist


def import_extra(module: str, extra: str, needed_by: str) -> ModuleType:
    """The module, or a refusal with the command that installs it. `needed_by` is a key or a command."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        package = module.partition(".")[0]
        is_absent = isinstance(error, ModuleNotFoundError) and error.name in (package, module)
        fault = "" if is_absent else f", which cannot be imported ({gist(error)})"
        raise InputError(
            f'{needed_by} needs the package {package}{fault}; from a checkout, pip install ".[{extra}]"'
        ) from error


def require_extra(package: str, extra: str, needed_by: str) -> None:
    """Refuse in the same way, without importing a package that only another process will use."""
    if not importlib.util.find_spec(package):
        import_extra(package, extra, needed_by)
