from fastboot._inference.intervals import Law, Replicates
from fastboot._typing import Floats, Mask

def safeguarded(
    limits: Floats, tails: Floats, replicates: Replicates, law: Law, few: Mask | None
) -> Floats: ...
