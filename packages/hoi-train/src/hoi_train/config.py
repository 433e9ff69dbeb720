"""Composing a `Config` from a name or a file, and `key=value` overrides."""

import io
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from difflib import get_close_matches
from importlib.resources import files
from itertools import product
from pathlib import Path
from typing import Any, cast

import yaml
from hydra import compose, initialize_config_module
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from hoi_data import InputError
from hoi_data.files import StrPath, check_format_version, read_json, read_text, safe_name
from hoi_data.history import RUN_CONFIG, RUN_RECORD
from hoi_model.options import NamedLoss
from hoi_train.schema import Config

CONFIGS, ROOT = "hoi_train.configs", "hoi_train_root"
RUN_FORMAT_VERSION = 2
EXTRA_LOSS_KEY = re.compile(r"loss\.extra\.\w+\.(function|weight|whole_batch)")
COMMA_OUTSIDE_LISTS = re.compile(r",(?![^\[]*\])")


def load_config(
    source: StrPath | None = "tiny",
    overrides: Sequence[str] = (),
    *,
    resuming: StrPath | None = None,
) -> Config:
    """A named config, a YAML file or a run's, changed by overrides such as `train.max_steps=100`.

    A file may extend named configs and files beside it, with `defaults: [siglip, mine]`. A
    `source` of None means `siglip` if the overrides name data, and otherwise `tiny`.

    If `resuming` is a run that has begun, its own settings come back, unless `source` names other
    ones than it began with. It keeps its data either way.
    """
    if resuming and (file := Path(resuming) / RUN_CONFIG).exists():
        stored = load_config(file.parent, overrides)
        if source in (None, stored.name):
            return stored
        config = load_config(source, overrides)
        config.data.path = config.data.path or stored.data.path
        config.data.validation = config.data.validation or stored.data.validation
        return config
    if source is None:
        source = "siglip" if load_config("tiny", overrides).data.path else "tiny"
    return _with_overrides(source, overrides)


def _with_overrides(source: StrPath, overrides: Sequence[str]) -> Config:
    config = OmegaConf.structured(Config)
    for key, value in _settings(str(source)).items():
        _set(config, key, value, source)
    for override in overrides:
        key, equals, text = override.partition("=")
        if not equals:
            raise InputError(f"{override!r} is no override. Write key=value, as in train.seed=1.")
        # Hydra's own grammar refuses many paths, and drops a misspelt `+key` without a word.
        _set(config, key.strip().lstrip("+"), None if text in ("null", "") else text, "override")
    try:
        return cast(Config, OmegaConf.to_object(config))
    except OmegaConfBaseException as error:
        raise InputError(f"{source}: {error.full_key}: {_first_line(error)}") from None


def config_names() -> list[str]:
    root = Path(str(files(CONFIGS)))
    return sorted(f.relative_to(root).with_suffix("").as_posix() for f in root.rglob("*.yaml"))


def sweep_runs(overrides: Sequence[str]) -> dict[str, list[str]]:
    """Each combination of the values in overrides such as `train.seed=0,1`, by a folder name."""
    choices = []
    for override in overrides:
        key, equals, values = override.partition("=")
        distinct = dict.fromkeys(COMMA_OUTSIDE_LISTS.split(values))
        choices.append([f"{key}{equals}{value}" for value in distinct])
    if all(len(values) == 1 for values in choices):
        raise InputError("Nothing to sweep over. Give a key several values, as in train.seed=0,1.")

    def name(run: tuple[str, ...]) -> str:
        varied = (item for item, values in zip(run, choices, strict=True) if len(values) > 1)
        return ",".join("=".join(map(safe_name, item.split("=", 1))) for item in varied)

    return {name(run): list(run) for run in product(*choices)}


def flatten(config: Config) -> dict[str, Any]:
    """Each dotted key, with its value."""
    return dict(_leaves(asdict(config)))


def with_earlier_recipe(config: Config, stored: Config) -> Config:
    """`siglip` once meant what `siglip-lora` does. A run that began so goes on as it began."""
    if stored.model.train_blocks is not None or stored.model.new_decoder.pointers:
        return config
    if config.model.train_blocks != 0 or not config.model.new_decoder.pointers:
        return config
    now, then, begun = map(flatten, (load_config("siglip"), load_config("siglip-lora"), stored))
    merged = OmegaConf.structured(config)
    for key, value in flatten(config).items():
        if key in now and value == now[key] != then[key]:
            OmegaConf.update(merged, key, begun[key])
    return cast(Config, OmegaConf.to_object(merged))


def to_yaml(config: Config) -> str:
    return OmegaConf.to_yaml(asdict(config))


def _settings(source: str) -> dict[str, Any]:
    if source in config_names():
        return {**_compose([source]), "name": source}
    path = Path(source)
    if (record := path / RUN_RECORD).exists():  # A later release's run may have other keys.
        check_format_version(read_json(record), RUN_FORMAT_VERSION, record)
    path = path / RUN_CONFIG if path.is_dir() else path
    if not path.is_file():
        guesses = get_close_matches(source, config_names(), 3, 0.5) or ["probe", "siglip", "paper"]
        raise InputError(f"{source}: no such config. Give a YAML file, or {', '.join(guesses)}.")
    try:
        own = OmegaConf.to_container(OmegaConf.load(io.StringIO(read_text(path))))
    except (yaml.YAMLError, OmegaConfBaseException, OSError, RecursionError) as error:
        reason = " ".join(str(error).replace('in "<file>", ', "at ").split())
        raise InputError(f"{path}: is not valid YAML ({reason}). Correct it there.") from None
    if not isinstance(own, dict) or not own:
        raise InputError(f"{path}: holds no settings. Write sections such as `train:`.")
    parents = own.pop("defaults", None) or []
    parents = [p for p in (parents if isinstance(parents, list) else [parents]) if p != "_self_"]
    try:
        inherited = _compose(parents, path.absolute().parent)
    except (HydraException, OmegaConfBaseException, yaml.YAMLError, ValueError) as error:
        raise InputError(
            f"{path}: its defaults, {parents}, do not load ({_first_line(error)}). "
            "Name configs such as siglip, or .yaml files beside it."
        ) from None
    except RecursionError:
        raise InputError(f"{path}: its defaults lead back to themselves. Remove one.") from None
    return {**inherited, "name": path.stem, **dict(_leaves(own))}


def _compose(defaults: list[Any], folder: Path | None = None) -> dict[str, Any]:
    """Hydra looks for each among our configs, and then in `folder`."""
    search = {"searchpath": [f"file://{folder}"] if folder else []}
    ConfigStore.instance().store(ROOT, {"defaults": [*defaults, "_self_"], "hydra": search})
    # The caller may be a Hydra application itself, or have imported one, such as SAM 2.
    theirs = GlobalHydra.instance().hydra
    GlobalHydra.instance().clear()
    try:
        with initialize_config_module(CONFIGS, version_base="1.3"):
            return dict(_leaves(cast(dict[str, Any], OmegaConf.to_container(compose(ROOT)))))
    finally:
        GlobalHydra.instance().hydra = theirs


def _leaves(tree: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in tree.items():
        if isinstance(value, Mapping):
            yield from _leaves(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _set(config: DictConfig, key: str, value: Any, where: object) -> None:
    known = flatten(Config())
    if key not in known and not EXTRA_LOSS_KEY.fullmatch(key):
        alike = [name for name in known if name.endswith("." + key.rsplit(".")[-1])]
        guess = alike or get_close_matches(key, known, 1)
        advice = f"Did you mean {guess[0]}?" if guess else "docs/training.md lists the keys."
        raise InputError(f"{where}: {key} is not a config key. {advice}")
    if isinstance(known.get(key), list) and isinstance(value, str | None):
        value = re.findall(r"[^\s,\[\]'\"]+", value or "")
    try:
        if key not in known and (name := key.split(".")[2]) not in config.loss.extra:
            config.loss.extra[name] = NamedLoss()
        OmegaConf.update(config, key, value)
    except OmegaConfBaseException as error:
        hint = " To try several values, add --sweep." * (where == "override" and "," in str(value))
        reason = _first_line(error)
        raise InputError(f"{where}: {key} cannot be {value!r} ({reason}).{hint}") from None


def _first_line(error: Exception) -> str:
    return str(error).splitlines()[0]
