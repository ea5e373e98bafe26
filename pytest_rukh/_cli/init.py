"""``pytest-rukh init``."""

import shutil
from argparse import Namespace
from pathlib import Path

from pytest_rukh._store.hashing import files_under

_PACKAGE = Path(__file__).parents[1]


def run(options: Namespace) -> None:
    bundle = _PACKAGE / "_bundle"  # in a wheel; a checkout has the originals
    bundle = bundle if bundle.is_dir() else _PACKAGE.parent
    written = 0
    for source in files_under(bundle / "evals") + files_under(bundle / "fixtures"):
        target = options.folder / source.relative_to(bundle)
        if not target.exists():
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, target)
            written += 1
        elif target.read_bytes() != source.read_bytes():
            print(f"kept your {target}, which differs from this version's")
    print(f"Wrote {written} files. Next: pytest evals -n 8 --rukh-suite=quick")
