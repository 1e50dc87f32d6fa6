"""Fills a folder for each fuzz target with the small files that a run of the tests left behind."""

import hashlib
import sys
import tarfile
from pathlib import Path

import onnx

LARGEST = 16 * 1024
LARGEST_OF_BUNDLES = 64 * 1024
# Most of the tests' tensors are alike.
MOST = {"tensor": 400, "cache_entry": 20}
BY_SUFFIX = {
    ".onnx": "model",
    ".npy": "tensor",
    ".npz": "tensor",
    ".pb": "tensor",
    ".tuning": "tuning_records",
}
STRINGS = [
    "cpu",
    "onednn,cuda:sm_90,cpu:x86-64-v3",
    "cpu:x86-64-v4+vnni+bf16",
    "neon+dotprod+emulated",
    "batch=1..8, seq=16..64:16",
    "batch=2,seq=3",
    "1x3x224x224",
]


def target_of(path, contents):
    if contents.startswith(b"JITNEY\0"):
        return "cache_entry"
    if path.name in ("plans.bin", "metadata.json") or path.suffix == ".tar":
        return "bundle"
    return BY_SUFFIX.get(path.suffix)


def files_in(folders):
    for folder in folders:
        for path in sorted(folder.rglob("*")):
            if path.is_file() and not path.is_symlink() and path.stat().st_size <= LARGEST_OF_BUNDLES:
                yield path, path.read_bytes()


def main(corpus, leftovers):
    tests = Path(__file__).parents[1]
    found = list(files_in([leftovers, tests / "jit", Path(onnx.__file__).parent / "backend/test/data/node"]))
    with tarfile.open(tests / "python/binding/version_1.tar.xz") as archive:
        found += [
            (Path(entry.name), archive.extractfile(entry).read()) for entry in archive if entry.isfile()
        ]
    seeds = {"strings": {text.encode() for text in STRINGS}}
    for path, contents in found:
        target = target_of(path, contents)
        if target and len(contents) <= (LARGEST_OF_BUNDLES if target == "bundle" else LARGEST):
            seeds.setdefault(target, set()).add(contents)
    for target, files in seeds.items():
        (corpus / target).mkdir(parents=True, exist_ok=True)
        named = sorted((hashlib.sha1(contents).hexdigest(), contents) for contents in files)
        for name, contents in named[: MOST.get(target)]:
            (corpus / target / name).write_bytes(contents)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
