"""Which samples belong together, so that they do not count as independent."""

import re
from collections.abc import Collection

from hoi_data import Clip

EPIC_VIDEO = re.compile(r"(P\d\d)_\d{2,3}")
FEW_GROUPS = 10


def group_of(clip: Clip) -> str:
    """Its `group`, or else its video. For a video of EPIC-KITCHENS, the participant."""
    named = clip.group or EPIC_VIDEO.fullmatch(clip.video.stem)
    return epic_group(clip.group or clip.video.stem) if named else str(clip.video)


def epic_group(name: str) -> str:
    """`P01` for the video `P01_11`, as each participant filmed one kitchen. Any other is itself."""
    return epic[1] if (epic := EPIC_VIDEO.fullmatch(name)) else name


def group_notes(groups: Collection[str], samples: int) -> list[str]:
    """What to say of intervals over these distinct `groups`."""
    if len(groups) >= min(FEW_GROUPS, samples):
        return []
    if len(groups) == 1:
        return [
            "All samples are of one group, too few to resample. The intervals treat them as "
            "independent, and say nothing of other recordings or people."
        ]
    return [
        f"The samples come from only {len(groups)} groups, too few for firm intervals. "
        f"Test on {FEW_GROUPS} or more recordings or people."
    ]
