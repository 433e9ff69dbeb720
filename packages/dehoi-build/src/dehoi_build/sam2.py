"""Driving transformers' SAM 2 in bounded memory. All use of its session's internals is here."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import Sam2VideoModel, Sam2VideoProcessor

from dehoi_build.errors import ModelError
from dehoi_build.spool import Spool
from hoi_data.cues import Box

REMEMBERED = ("maskmem_features", "maskmem_pos_enc", "object_pointer")
"""All that later frames read of an earlier frame's output."""


class Sam2:
    """The model and its processor, from a Hugging Face name or a local folder."""

    def __init__(self, source: str, device: torch.device) -> None:
        try:
            self.processor: Any = Sam2VideoProcessor.from_pretrained(source)
            loaded: Any = Sam2VideoModel.from_pretrained(
                source, dtype=torch.float32, output_loading_info=True
            )
        except Exception as error:  # The hub, JSON and safetensors each raise their own kinds.
            cause = str(error).strip().partition("\n")[0][:160]
            raise ModelError(
                f"{source}: cannot be loaded as SAM 2 ({cause})\n"
                "Give --sam2 a name such as facebook/sam2.1-hiera-tiny, or a folder with its files."
            ) from None
        model, loading = loaded
        if missing := sorted(loading["missing_keys"]):
            raise ModelError(f"{source}: lacks the weight {missing[0]}. Give a SAM 2 video model.")
        self.model, self.device = model.to(device).eval(), device

    def sessions(self, frames: Spool, count: int) -> list["Session"]:
        """A session for each of `count` targets. They share the features of the current frame."""
        sessions = [Session(self, frames) for _ in range(count)]
        for session in sessions:
            session.state.cache = sessions[0].state.cache
        return sessions


class Session:
    """One target's state. Give every prompt, in frame order, before tracking any frame."""

    def __init__(self, sam2: Sam2, frames: Spool) -> None:
        self._sam2 = sam2
        self._size = frames.shape[:2]
        self.state = sam2.processor.init_video_session(inference_device=sam2.device)
        self.state.processed_frames = _Pixels(sam2, frames)
        self.state.video_height, self.state.video_width = self._size
        self.outputs = self.state.output_dict_per_obj[self.state.obj_id_to_idx(0)]
        self._slots: dict[int, int] = {}
        self._features, self._pointers = Spool(frames.folder), Spool(frames.folder)
        self._positions = torch.empty(0)

    def prompt_mask(self, t: int, mask: np.ndarray) -> None:
        self._prompt(t, input_masks=[mask])

    def prompt_box(self, t: int, box: Box) -> np.ndarray:
        """The bool [H, W] mask of what is in `box`, whose corners are fractions of the frame."""
        corners = np.multiply(box, self._size[::-1] * 2).tolist()
        return self._prompt(t, input_boxes=[[corners]])

    def track(self, t: int, prompts: Sequence[int], *, reverse: bool) -> np.ndarray:
        """The bool [H, W] mask on frame `t`, from the frames just tracked and from `prompts`."""
        self.outputs["cond_frame_outputs"] = {prompt: self._recall(prompt) for prompt in prompts}
        mask = self._run(t, reverse=reverse)
        # The backward pass starts at the first prompt, and looks at the frames after it.
        reach, first = self._sam2.model.config.max_object_pointers_in_encoder, min(self._slots)
        self.outputs["non_cond_frame_outputs"] = {
            frame: {key: output[key] for key in REMEMBERED}
            for frame, output in self.outputs["non_cond_frame_outputs"].items()
            if abs(frame - t) < reach or 0 < frame - first < reach
        }
        self.state.frames_tracked_per_obj[0].clear()
        return mask

    def _prompt(self, t: int, **inputs: Any) -> np.ndarray:
        # A prompt is silently ignored unless its frame is run before the next is added.
        self._sam2.processor.add_inputs_to_inference_session(
            self.state, frame_idx=t, obj_ids=[0], **inputs
        )
        mask = self._run(t, reverse=False)
        self.state.mask_inputs_per_obj[0].clear()
        self.state.point_inputs_per_obj[0].clear()
        output = self.outputs["cond_frame_outputs"].pop(t)
        slot = self._slots[t] = len(self._slots)
        self._features[slot] = output["maskmem_features"].float().cpu().numpy()
        self._pointers[slot] = output["object_pointer"].cpu().numpy()
        self._positions = output["maskmem_pos_enc"]  # The same for every frame.
        return mask

    def _recall(self, t: int) -> dict[str, Tensor]:
        slot = self._slots[t]
        features, pointer = map(torch.from_numpy, (self._features[slot], self._pointers[slot]))
        return dict(zip(REMEMBERED, (features, self._positions, pointer), strict=True))

    def _run(self, t: int, *, reverse: bool) -> np.ndarray:
        logits = self._sam2.model(self.state, frame_idx=t, reverse=reverse).pred_masks
        mask = self._sam2.processor.post_process_masks([logits], [list(self._size)])[0]
        return np.asarray(mask[0, 0].cpu())


class _Pixels:
    """Stands in for a session's preprocessed video, which would take 12 MiB a frame."""

    def __init__(self, sam2: Sam2, frames: Spool) -> None:
        self._sam2, self._frames = sam2, frames

    def __len__(self) -> int:
        return len(self._frames)

    def __getitem__(self, t: int) -> Tensor:
        batch = self._sam2.processor.video_processor(
            videos=self._frames[t][None], input_data_format="channels_last", return_tensors="pt"
        )
        return batch.pixel_values_videos[0, 0]
