"""How video is read and shown to a model."""

from dataclasses import dataclass

from hoi_data import InputError
from hoi_data.files import StrPath
from hoi_data.video import check_decoder


@dataclass(frozen=True, kw_only=True)
class Settings:
    """What all of the package's functions share. Each reads the fields that concern it."""

    frames: int | None = None
    """Frames in one look. By default the model's `num_frames`, or 16 if it states none."""
    window: float = 2.0
    """Seconds in one look, for segments and boxes."""
    stride: float | None = None
    """Seconds between the windows of a timeline. By default half a window."""
    fps: float | None = None
    """The rate of folders of frames that are given none."""
    video_decoder: str = "pyav"
    """What reads video: `pyav` or `decord`."""
    device: str = "auto"
    """Where a model that is given by name is loaded. A loaded one stays where it is."""
    hda_decoder: StrPath | None = None
    """A Helping Hands decoder file, for a LaViLa checkpoint that is given by name."""

    def __post_init__(self) -> None:
        check_decoder(self.video_decoder)
        if self.frames is not None and self.frames < 1:
            raise InputError(f"A look cannot have {self.frames} frames. Ask for 1 or more.")
        if self.fps is not None and not self.fps > 0:
            raise InputError(f"The rate is {self.fps} frames a second. Give one above 0.")


DEFAULTS = Settings()
