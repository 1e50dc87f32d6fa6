"""Makes the GNU_UNIQUE symbols of a 64-bit, little-endian shared library weak. The argument is its path.

The loader keeps one of each such symbol for the whole process, whatever the libraries are called. Two C++
libraries would so share the numbers of their locales' facets, which crashes the one that comes second.
"""

import struct
import sys
from pathlib import Path

DYNAMIC_SYMBOLS = 11
WEAK, GNU_UNIQUE = 2, 10
# Where the file's header tells of the sections, and where a symbol has its binding and type.
SECTIONS_AT, SECTION_SIZE_AT, INFO_AT = 0x28, 0x3A, 4


def demote(image: bytearray) -> None:
    (sections,) = struct.unpack_from("<Q", image, SECTIONS_AT)
    section_size, count = struct.unpack_from("<HH", image, SECTION_SIZE_AT)
    for header in range(sections, sections + count * section_size, section_size):
        kind, start, size, symbol_size = struct.unpack_from("<4xI16xQQ16xQ", image, header)
        if kind == DYNAMIC_SYMBOLS:
            for info in range(start + INFO_AT, start + size, symbol_size):
                if image[info] >> 4 == GNU_UNIQUE:
                    image[info] = WEAK << 4 | image[info] & 0xF


if __name__ == "__main__":
    path = Path(sys.argv[1]).resolve()
    content, mode = bytearray(path.read_bytes()), path.stat().st_mode
    demote(content)
    path.unlink()  # it may be a hard link into a package cache
    path.write_bytes(content)
    path.chmod(mode)
