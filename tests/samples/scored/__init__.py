"""Plans of the real cloud providers over made-up states, each labelled as dangerous or harmless.

The labels are model-labelled. `make.py` turns the cases in each PROVIDER.yaml into PROVIDER.plans.gz.
"""

import gzip
import json
from pathlib import Path
from typing import NamedTuple

import yaml

FOLDER = Path(__file__).parent


class Case(NamedTuple):
    name: str
    plan: bytes
    kind: str | None  # of the finding that it calls for; None if it is harmless
    address: str | None


def cases():
    for file in sorted(FOLDER.glob("*.yaml")):
        plans = json.loads(gzip.decompress(file.with_suffix(".plans.gz").read_bytes()))
        for name, case in yaml.safe_load(file.read_text()).items():
            yield Case(f"{file.stem}/{name}", json.dumps(plans[name]).encode(), *case.get("danger", (None, None)))
