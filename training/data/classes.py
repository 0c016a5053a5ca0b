"""What the name of a class, or of a folder of masks, means to us."""

import re
from collections.abc import Collection, Sequence

from engine.arteries import SEGMENTS
from training.data.sample import DataError

LESION, VESSEL = "lesion", "vessel"
HOW_TO_MAP = (
    "say what each is, as in --class NAME=lesion, --class NAME=vessel or --class NAME=ignore"
)

Classes = dict[str, str | None]
"""By name in lower case: LESION, VESSEL, a segment, or None for a class that is not learned."""


def parse_classes(mappings: Sequence[str]) -> Classes:
    """Each is NAME=KIND."""
    kinds: Classes = {x: x for x in (LESION, VESSEL, *SEGMENTS)}
    kinds.update(stenosis=LESION, ignore=None)
    classes = {}
    for mapping in mappings:
        name, _, kind = (part.strip() for part in mapping.lower().rpartition("="))
        if not name or kind not in kinds:
            raise DataError(
                f"--class {mapping}: write NAME=KIND, where KIND is lesion, vessel, ignore "
                "or a SYNTAX segment such as 6 or 12a"
            )
        classes[name] = kinds[kind]
    return classes


def kind_of(name: str) -> str | None:
    name = name.lower()
    if re.search(r"(?<![a-z])(no|non|not|without)((?![a-z])|steno|lesion|vessel)", name):
        return None
    if re.search("steno|lesion|narrowing|occlusion", name):
        return LESION
    return VESSEL if re.search("vessel|arter|lumen", name) else None


def seeks_lesions(used: Collection[str | None], declared: Collection[str | None]) -> bool:
    """ARCADE's vessel files declare a stenosis class that nobody drew, so use counts first."""
    return LESION in (used if any(used) else declared)
