"""The models. Each module here defines one, named like the module; adding a file adds a model."""

import dataclasses
import importlib
import pkgutil
from typing import TYPE_CHECKING, Any

from gdbembed.runtime.errors import InputError, listing, not_found

if TYPE_CHECKING:
    from gdbembed.models.core.base import Model

NAMES = tuple(found.name.replace("_", "-") for found in pkgutil.iter_modules(__path__) if not found.ispkg)
NONE = "none"  # in place of a name, to publish only what needs no model
DEFAULT_DIM = 32


def create(name: str, dim: int | None = None, params: int | None = None, **options: Any) -> "Model":
    """The named model, sized by its dimension or by a budget of parameters per node."""
    if name == NONE:
        return importlib.import_module(f"{__name__}.core.absent").NoModel()  # type: ignore[no-any-return]
    if name not in NAMES:
        raise not_found("model", name, ("auto", *NAMES, NONE))
    module = importlib.import_module(f"{__name__}.{name.replace('-', '_')}")
    (kind,) = (kind for kind in vars(module).values() if isinstance(kind, type) and kind.__module__ == module.__name__)
    accepted = [field.name for field in dataclasses.fields(kind) if field.name not in ("dim", "relations")]
    if unknown := sorted(options.keys() - accepted):
        raise InputError(f"The {name} model has no option {listing(unknown)}. Its options: {listing(accepted)}.")
    if params is None:
        return kind(dim=DEFAULT_DIM if dim is None else dim, **options)
    if dim is not None:
        raise InputError("Give either dim or params, not both.")
    return kind.within(params, **options)  # type: ignore[attr-defined]
