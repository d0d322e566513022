"""Imports a recipe with the helper modules beside it, and locates the errors that they raise."""

import sys
import sysconfig
import traceback
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import module_from_spec, spec_from_loader
from pathlib import Path
from types import ModuleType

from jax_cookbook._spec.recipes import is_recipe

_NAME = "cookbook_recipe"


class _HelperFinder:
    """Finds the modules in one folder, apart from recipes, which may be named after a library."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, [str(self._folder)]) if path is None else None
        return spec if spec and spec.origin and not is_recipe(Path(spec.origin)) else None


def prefer_helpers_in(folder: Path) -> None:
    """Makes a module in this folder win over an installed one of its name, as for a script."""
    sys.meta_path.insert(sys.meta_path.index(PathFinder), _HelperFinder(folder))
    sys.path.append(str(folder))


def load_recipe(path: Path) -> ModuleType:
    prefer_helpers_in(path.parent)
    spec = spec_from_loader(_NAME, SourceFileLoader(_NAME, str(path)))  # whatever its suffix
    assert spec is not None and spec.loader is not None
    module = sys.modules[spec.name] = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def place_of(error: BaseException, recipe: Path) -> str:
    """Names the innermost line of the user's code in a traceback, and the recipe's line."""
    libraries = (Path(__file__).parents[1], Path(sysconfig.get_path("stdlib")))
    frames = [
        (path, frame.lineno)
        for frame in traceback.extract_tb(error.__traceback__)
        if (path := Path(frame.filename)) == recipe
        or (
            path.is_absolute()
            and not {"site-packages", "dist-packages"} & set(path.parts)
            and not any(map(path.is_relative_to, libraries))
        )
    ]
    in_recipe = [frame for frame in frames if frame[0] == recipe]
    places = dict.fromkeys(frames[-1:] + in_recipe[-1:])
    return ", called from ".join(f"{path.name}, line {line}" for path, line in places)
