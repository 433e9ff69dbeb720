"""Follow a run with a callback, stop it when the boxes are good enough, and save the model."""

import hoi_model
from hoi_train import Callback, Training, load_config, train


class GoodEnough(Callback):
    def on_metrics(self, training: Training, metrics):
        print(f"Step {metrics['step']}: box IoU {metrics['box_iou']:.2f}")
        if metrics["box_iou"] > 0.5:
            training.stop()

    def on_end(self, training: Training):
        if training.status == "finished":
            hoi_model.save(training.model, training.folder / "final.safetensors")


if __name__ == "__main__":
    # On the command line: train.callbacks=own_callback:GoodEnough
    train(load_config("tiny", ["train.max_steps=5"]), "runs/watched", callbacks=[GoodEnough()])
