"""Real input: sentences, speech, a page of text, a photograph and handwritten digits."""

import json
import textwrap
from functools import cache
from pathlib import Path

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from matplotlib import font_manager
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont
from scipy.signal import resample_poly
from sklearn.datasets import load_digits, load_sample_image

from ..suite import Arrays
from . import sources
from .files import ensure_file

Floats = NDArray[np.float32]

SENTENCES = (
    "The ferry left the harbour an hour late, and nobody on board seemed to mind.",
    "A cold wind came down from the hills, so we moved our chairs closer to the stove.",
    "She had repaired the engine twice that winter, each time with parts from an older boat.",
    "When the lights of the island finally appeared, the children ran to the rail and began to count them.",
    "It was the best evening of the whole journey, although the soup was terrible.",
    "In the morning the baker opened his shop early, because he knew that we would be hungry.",
    "Later we walked along the cliffs to the old lighthouse, which has been a museum for thirty years.",
)
PARAGRAPH = " ".join(SENTENCES)
# The first three sentences, for a voice that reads phonemes.
PHONEMES = (
    "ðə fˈɛɹi lˈɛft ðə hˈɑːɹbɚ ɐn ˈaʊɚ lˈeɪt, ænd nˈoʊbɑːdi ˌɑːn bˈoːɹd sˈiːmd tə mˈaɪnd.",  # noqa: RUF001
    "ɐ kˈoʊld wˈɪnd kˈeɪm dˌaʊn fɹʌmðə hˈɪlz, sˌoʊ wiː mˈuːvd ˌaʊɚ tʃˈɛɹz klˈoʊsɚ tə ðə stˈoʊv.",  # noqa: RUF001
    "ʃiː hæd ɹᵻpˈɛɹd ðɪ ˈɛndʒɪn twˈaɪs ðæt wˈɪntɚ, ˈiːtʃ tˈaɪm wɪð pˈɑːɹts fɹʌm ɐn ˈoʊldɚ bˈoʊt.",  # noqa: RUF001
)
VOICE_RATE = 22050


def voice_inputs(phonemes: str) -> Arrays:
    """With both noise scales at zero, the voice says the same every time."""
    config = json.loads(Path(hf_hub_download(sources.VOICES, f"{sources.VOICE}.json")).read_text())
    symbols = "^_" + "".join(f"{phoneme}_" for phoneme in phonemes) + "$"
    ids = [number for symbol in symbols for number in config["phoneme_id_map"][symbol]]
    return {
        "input": np.array([ids]),
        "input_lengths": np.array([len(ids)]),
        "scales": np.array([0, 1, 0], np.float32),
    }


@cache
def speech(rate: int) -> Floats:
    """Three sentences, each behind a pause with a little noise in it."""
    voice = onnxruntime.InferenceSession(ensure_file("piper"), providers=["CPUExecutionProvider"])
    pause = np.random.default_rng(0).normal(0, 1e-3, VOICE_RATE // 2)
    parts = [part for line in PHONEMES for part in (pause, voice.run(None, voice_inputs(line))[0].ravel())]
    return np.asarray(resample_poly(np.concatenate(parts), rate, VOICE_RATE), np.float32)


def render(text: str, height: int, width: int, font_size: int) -> Floats:
    """Black on white, as [1, 3, height, width] from -1 to 1."""
    image = Image.new("RGB", (width, height), "white")
    font = ImageFont.truetype(font_manager.findfont("DejaVu Sans"), font_size)
    ImageDraw.Draw(image).multiline_text((8, 6), text, "black", font, spacing=font_size // 2)
    return np.asarray(image, np.float32).transpose(2, 0, 1)[None] / np.float32(127.5) - 1


def page(height: int, width: int) -> Floats:
    return render(textwrap.fill(PARAGRAPH * 2, width // 14), height, width, 24)


def lines(count: int, width: int) -> Floats:
    return np.concatenate([render(sentence, 48, width, 28) for sentence in SENTENCES[:count]])


def photograph() -> Floats:
    """With ImageNet's normalization."""
    pixels = (load_sample_image("china.jpg") / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
    return np.asarray(pixels.transpose(2, 0, 1)[None], np.float32)


def digits(count: int) -> Floats:
    return np.asarray(load_digits().data[sources.TRAINING_DIGITS :][:count], np.float32)
