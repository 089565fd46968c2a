"""The `hushgate` command.

The five packages have generic names, so a `store/` or `admin/` on the user's PYTHONPATH would
otherwise be imported in their place, and be handed the keys.
"""

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder

PACKAGES = frozenset({"admin", "contract", "gateway", "harness_configs", "store"})


class OwnPackages:
    """Finds the five packages beside this file, whatever `sys.path` says."""

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        here = os.path.dirname(os.path.abspath(__file__))
        return PathFinder.find_spec(name, [here]) if name in PACKAGES else None


def main() -> None:
    sys.meta_path.insert(0, OwnPackages())
    from admin.cli.main import run

    run()


if __name__ == "__main__":
    main()
