"""`hoi demo`: the whole method in a few minutes, on the generated world."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from hoi_cli import workspace
from hoi_cli.options import Json
from hoi_cli.output import print_json, print_table

if TYPE_CHECKING:
    from hoi_data.world import WorldClip
    from hoi_model import HOIModel

log = logging.getLogger(__name__)

TEST_CLIPS = 192
PICTURED_CLIPS = (0, 20)
KINDS = {"original": "Original", "hand_centric": "Hand only", "object_centric": "Object only"}


def demo(
    out: Annotated[
        Path | None, typer.Option(help="The folder for the run.", show_default="in runs/")
    ] = None,
    json: Json = False,
) -> None:
    """Train a tiny model on the generated world, and test it on each cue alone."""
    import hoi_model
    from hoi_cli.pictures import LEGEND, save_strips
    from hoi_data import World, write_world
    from hoi_data.world import VERBS
    from hoi_eval import evaluate
    from hoi_train import load_config, train

    out = out or workspace.new_folder(workspace.RUNS, "demo")
    workspace.check_empty(out)
    log.info(f"Training tiny on the generated world (synthetic), in {out}.")
    if signal := train(load_config("tiny"), out).signal:
        raise typer.Exit(128 + signal)

    model, world = hoi_model.load(out), World(count=TEST_CLIPS, split="test")
    clips = write_world(world, out / "test_clips").parent
    result = evaluate(model, "dehoi", clips, frames=model.num_frames, cache=False)
    picture = out / "demo.png"
    panels = [_panel(model, world[index]) for index in PICTURED_CLIPS]
    save_strips(picture, f"Held-out clips of the generated world (synthetic); {LEGEND}", panels)

    accuracy, chance = {kind: result.metrics[f"{kind}_top1"] for kind in KINDS}, 100 / len(VERBS)
    if json:
        figures = {"verb_accuracy": accuracy, "chance": chance, "clips": result.count}
        print_json({"synthetic": True, **figures, "run": out, "picture": picture})
        return
    print_table(
        f"Verb accuracy on {result.count} held-out clips of the generated world (synthetic)",
        ["Clips", "Top-1 %", "Chance %"],
        [(label, f"{accuracy[kind]:.1f}", f"{chance:.1f}") for kind, label in KINDS.items()],
    )
    print(f"Masks and predicted boxes: {picture}")
    print(f"Training curves: tensorboard --logdir {out}")


def _panel(model: "HOIModel", clip: "WorldClip") -> dict[str, list[Any]]:
    """A clip under each kind of training mask, then what the model makes of its three versions."""
    import torch

    from hoi_cli.pictures import with_boxes, without_tubes
    from hoi_data.video import segment_middles
    from hoi_data.world import VERBS
    from hoi_mask import sample_mask, tubelet_sets
    from hoi_model.prediction import detect

    drawn = clip.render(segment_middles(0, clip.world.frames, model.num_frames))
    size, patch = model.spec.video.image_size, model.spec.video.patch_size
    true_boxes = (torch.tensor(b)[None, :, None] for b in (drawn.hand_boxes, drawn.object_boxes))
    sets = tubelet_sets(
        *(boxes * size / clip.world.size for boxes in true_boxes), image_size=size, patch_size=patch
    )
    texts = [f"{verb} {clip.noun}" for verb in VERBS]

    def guess(kind: str) -> str:
        video = model.embed_videos([torch.from_numpy(getattr(drawn, kind))])
        return texts[int((model.embed_texts(texts) @ video.T).argmax())]

    found = detect(model, torch.from_numpy(drawn.original))
    caption = f'"{clip.text}" with predicted boxes: reads as "{guess("original")}"'
    panel = {caption: list(map(with_boxes, drawn.original, *found))}
    for strategy in ("hand", "object"):
        mask = sample_mask(*sets, strategy=strategy, generator=torch.Generator().manual_seed(0))
        dropped = torch.isin(torch.arange(model.spec.video.tubes), mask.masked)
        panel[f"Training with {strategy} masking"] = [
            without_tubes(frame, dropped) for frame in drawn.original
        ]
    for kind in ("hand_centric", "object_centric"):
        panel[f'{KINDS[kind]}: reads as "{guess(kind)}"'] = list(getattr(drawn, kind))
    return panel
