"""model.toml: what the user asks for."""

import re
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from polyhead.errors import PolyheadError, unknown
from polyhead.files import read_text
from polyhead.hardware_settings import HardwareSettings
from polyhead.schema import bounded, parse

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

CONFIG_FILE = "model.toml"
MAX_CLASSES = 255  # 255 marks unlabelled pixels
MAX_DECODERS = 8
MAX_RATE = 128

# Names reach Tcl, Verilog, Make and file names.
_DECODER_NAME = re.compile(r"[a-z][a-z0-9_]{0,31}")
_COLOUR = re.compile(r"#[0-9a-fA-F]{6}")
_RESERVED_NAMES = ("encoder", "blank", "static", "shell", "all")

BoardName = Literal["zcu104", "pynq-z2"]


@dataclass(frozen=True)
class InputSettings:
    width: int = bounded(512, 16, 2048)
    height: int = bounded(512, 16, 2048)
    resize: Literal["letterbox", "pad", "stretch"] = "letterbox"


@dataclass(frozen=True)
class DataSettings:
    path: str = ""
    train: str = "train"
    val: str = "val"
    fit: str = ""
    colours: tuple[str, ...] = ()
    ignore: tuple[int, ...] = ()


@dataclass(frozen=True)
class LayerBits:
    weight_bits: int | None = bounded(None, 2, 8)
    activation_bits: int | None = bounded(None, 2, 8)


@dataclass(frozen=True)
class ModuleSettings:
    weight_bits: int = bounded(6, 2, 8)
    depthwise_bits: int = bounded(8, 2, 8)
    activation_bits: int = bounded(8, 2, 8)
    layers: dict[str, LayerBits] = field(default_factory=dict)


@dataclass(frozen=True)
class EncoderSettings(ModuleSettings):
    stride: Literal[8, 16] = 16
    width: float = bounded(1.0, 0.1, 2.0)
    blocks: int = bounded(17, 4, 17)
    pretrained: str = "timm/mobilenetv2_100.ra_in1k"
    choose_bits: bool = False


@dataclass(frozen=True)
class DecoderSettings(ModuleSettings):
    kind: str = ""
    width: int = bounded(256, 1, 1024)
    rates: tuple[int, ...] = ()
    skip_width: int = bounded(48, 1, 256)
    refine_width: int | None = bounded(None, 1, 1024)
    start: str = ""


@dataclass(frozen=True)
class TrainingSettings:
    steps: int = bounded(3000, 0, 10_000_000)
    decoder_steps: int = bounded(1500, 0, 10_000_000)
    qat_steps: int = bounded(150, 0, 10_000_000)
    batch: int = bounded(8, 2, 4096)
    crop: int = bounded(320, 16, 2048)
    min_scale: float = bounded(0.55, 0.1, 1.0)
    max_scale: float = bounded(1.3, 1.0, 4.0)
    flip: bool = True
    cutmix: float = bounded(0.25, 0.0, 1.0)
    frozen_blocks: int = bounded(0, 0, 17)
    optimizer: Literal["muon", "adam"] = "muon"
    learning_rate: float = bounded(0.002, 0.0, 1.0)
    encoder_rate: float = bounded(0.15, 0.0, 1.0)
    schedule: Literal["cosine", "step"] = "cosine"
    weight_decay: float = bounded(0.01, 0.0, 1.0)
    background_weight: float = bounded(1.0, 0.0, 100.0)
    class_balance: float = bounded(0.25, 0.0, 1.0)
    overlap_weight: float = bounded(0.5, 0.0, 100.0)
    on_value: float = bounded(1.0, 0.5, 1.0)
    hard_classes: tuple[str, ...] = ()
    teacher: str = ""
    seed: int = bounded(0, 0, 2**32 - 1)


@dataclass(frozen=True)
class EvolutionSettings:
    target: Literal["decoder", "encoder", "network"] = "decoder"
    decoder: str = ""
    generations: int = bounded(4, 1, 50)
    branches: int = bounded(3, 1, MAX_DECODERS - 1)
    clusters: Literal["channels", "kernels"] = "channels"
    cluster_factor: float = bounded(0.85, 0.05, 1.0)
    synapse_factor: float = bounded(0.9, 0.05, 1.0)
    levelling: float = bounded(0.0, 0.0, 1.0)
    selection: Literal["sampled", "magnitude"] = "sampled"
    sharpness: float = bounded(4.0, 0.0, 100.0)
    steps: int = bounded(300, 0, 10_000_000)
    prefix: str = "m"


@dataclass(frozen=True)
class Config:
    board: BoardName
    classes: tuple[str, ...]
    decoders: dict[str, DecoderSettings]
    input: InputSettings = field(default_factory=InputSettings)
    data: DataSettings = field(default_factory=DataSettings)
    encoder: EncoderSettings = field(default_factory=EncoderSettings)
    training: TrainingSettings = field(default_factory=TrainingSettings)
    evolution: EvolutionSettings = field(default_factory=EvolutionSettings)
    hardware: HardwareSettings = field(default_factory=HardwareSettings)


def check_decoder_name(name: str, source: object) -> None:
    if not _DECODER_NAME.fullmatch(name) or name in _RESERVED_NAMES:
        raise PolyheadError(
            f"{source}: {name!r} cannot name a decoder. Use up to 32 of a-z, 0-9 and _, starting "
            f"with a letter, and none of: {', '.join(_RESERVED_NAMES)}."
        )


def _check_agreement(config: Config, path: Path) -> None:
    """What the types and bounds of single settings cannot say."""
    classes, colours = config.classes, config.data.colours
    rates = [rate for decoder in config.decoders.values() for rate in decoder.rates]
    coloured = len(colours) in (0, len(classes)) and all(map(_COLOUR.fullmatch, colours))
    for holds, rule in (
        (2 <= len(classes) <= MAX_CLASSES, f"classes must list from 2 to {MAX_CLASSES} names"),
        (len(set(classes)) == len(classes), "no two classes may have the same name"),
        (
            1 <= len(config.decoders) <= MAX_DECODERS,
            f"give 1 to {MAX_DECODERS} [decoders.NAME] tables",
        ),
        (all(1 <= rate <= MAX_RATE for rate in rates), f"rates must be from 1 to {MAX_RATE}"),
        (coloured, 'data.colours must give one "#rrggbb" for each class'),
        (all(0 <= v <= 255 for v in config.data.ignore), "data.ignore takes values from 0 to 255"),
    ):
        if not holds:
            raise PolyheadError(f"{path}: {rule}.")
    earlier: list[str] = []
    for name, decoder in config.decoders.items():
        check_decoder_name(name, path)
        if decoder.start and decoder.start not in earlier:
            raise PolyheadError(
                f"{path}: decoders.{name}.start must name a decoder listed before it, not "
                f"{decoder.start!r}."
            )
        earlier.append(name)
    for name in config.training.hard_classes:
        if name not in classes:
            raise unknown("class in training.hard_classes", name, classes, path)


def load_config(folder: Path) -> Config:
    path = folder / CONFIG_FILE
    try:
        config = parse(Config, tomllib.loads(read_text(path, 1 << 20)), path)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise PolyheadError(
            f"{path}: not valid TOML: {error}. A number takes a decimal point, a title a #, and "
            "text quotes ('single' ones around a Windows path)."
        ) from None
    _check_agreement(config, path)
    return config
