"""Byte-level vocabularies spell a printable byte as itself, and the others as the characters from 256 up."""

_PRINTABLE = {*range(33, 127), *range(161, 173), *range(174, 256)}
_TO_BYTES = dict(enumerate(sorted(set(range(256)) - _PRINTABLE), start=256))


def piece_bytes(piece: str) -> bytes:
    return piece.translate(_TO_BYTES).encode("latin-1")
