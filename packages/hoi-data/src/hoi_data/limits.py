"""Limits on input. `docs/data.md` states the same numbers."""

MAX_FRAME_SIDE = 8192
MAX_FRAMES_PER_READ = 4096
MAX_CLIP_SECONDS = 48 * 3600
MAX_TEXT_FILE_BYTES = 2**30
