"""Other people's weights, by name or by path: SigLIP, LaViLa and Helping Hands."""

from dataclasses import replace
from pathlib import Path

from hoi_data import InputError
from hoi_data.downloads import download
from hoi_encoder import WeightsError, lavila, load_lavila, load_siglip
from hoi_encoder.inflation import SIGLIP
from hoi_encoder.weights import read_weights
from hoi_hda import HDADecoder, load_helping_hands
from hoi_model.model import HOIModel
from hoi_model.spec import ModelSpec, Preprocessing

_LAVILA = "https://dl.fbaipublicfiles.com/lavila/checkpoints/dual_encoders/ego4d/"
_TOWERS = _LAVILA + "clip_openai_timesformer_{}.narrator_rephraser.ep_{}.md5sum_{}.pth"
# Each name's address, and the start of its md5 where one is published.
TOWER_FILES = {
    "lavila-base": (_TOWERS.format("base", "0005", "d73a9c"), "d73a9c"),
    "lavila-large": (_TOWERS.format("large", "0003", "c89337"), "c89337"),
}
DECODER_FILES = {
    "helping-hands": ("https://www.robots.ox.ac.uk/~czhang/helping-hand-ckpt-nq12.pth.tar", ""),
}
NAMES = ("siglip", *TOWER_FILES, *DECODER_FILES)


def is_siglip(source: str) -> bool:
    return source == "siglip" or Path(source, "config.json").is_file()


def load_pretrained(source: str, decoder: str | None) -> HOIModel:
    if source == "helping-hands":
        source, decoder = "lavila-large", decoder or source
    try:
        if is_siglip(source):
            video, text = load_siglip(SIGLIP if source == "siglip" else source)
            preprocessing = Preprocessing(resize="bicubic")
        else:
            video, text = load_lavila(_locate(source, TOWER_FILES))
            resize = "squash" if decoder else "crop"
            preprocessing = Preprocessing(resize=resize, mean=lavila.MEAN, std=lavila.STD)
        spec = ModelSpec(
            video=video.config,
            text=text.config,
            preprocessing=preprocessing,
            frames=video.config.frames,
        )
        if decoder is None:
            return HOIModel(spec, video, text)
        hda = _load_decoder(decoder, spec, source)
    except WeightsError as error:
        raise InputError(str(error)) from None
    return HOIModel(replace(spec, decoder=hda.config), video, text, hda)


def _load_decoder(source: str, towers: ModelSpec, towers_source: str) -> HDADecoder:
    state = read_weights(_locate(source, DECODER_FILES))
    try:
        decoder = load_helping_hands(state)
    except (ValueError, IndexError) as error:
        raise InputError(f"{source}: is no Helping Hands decoder ({error}). Give one.") from None
    needs = (decoder.config.token_width, decoder.config.tubes, decoder.config.text_width)
    has = (towers.video.width, towers.video.tubes, towers.text.width)
    if needs != has:
        raise InputError(
            f"{source}: needs towers whose video width, patch count and text width are {needs}, "
            f"but {towers_source} has {has}. The released decoder fits lavila-large."
        )
    return decoder


def _locate(source: str, files: dict[str, tuple[str, str]]) -> Path:
    if source not in files:
        return Path(source)
    url, md5 = files[source]
    return download(url, md5=md5)
