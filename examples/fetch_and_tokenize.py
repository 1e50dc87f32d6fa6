"""Downloads MiniLM, writes some sentences with their token ids to a file, and prints the model's path."""

import sys
from pathlib import Path

from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
SENTENCES = (
    "The bus to the harbour leaves every ten minutes.",
    "There is frequent public transport to the port.",
    "Knead the dough until it is smooth, then let it rise.",
    "Good bread takes flour, water, yeast and patience.",
    "The compiler fuses these loops into one kernel.",
)


def main(tokens_file: Path) -> None:
    try:
        model = hf_hub_download(REPOSITORY, "onnx/model.onnx")
        tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
    except Exception as error:  # the HTTP client's errors share no narrower base with the hub's
        sys.exit(f"cannot download {REPOSITORY}: {error}")
    tokenizer.no_padding()
    lines = (f"{text}\t{' '.join(map(str, tokenizer.encode(text).ids))}\n" for text in SENTENCES)
    tokens_file.write_text("".join(lines))
    print(model)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
