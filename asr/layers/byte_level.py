"""Byte-level vocabularies spell a printable byte as itself, and the others as the characters from 256 up."""

_PRINTABLE = {*range(33, 127), *range(161, 173), *range(174, 256)}
_TO_BYTES = dict(enumerate(sorted(set(range(256)) - _PRINTABLE), start=256))
_TO_PIECE = {byte: code for code, byte in _TO_BYTES.items()}


def piece_bytes(piece: str) -> bytes:
    return piece.translate(_TO_BYTES).encode("latin-1")


def piece_of(data: bytes) -> str:
    return data.decode("latin-1").translate(_TO_PIECE)


def merges_of(ids: dict[str, int]) -> list[tuple[str, str]]:
    """Return the merges of a vocabulary that lists none, but whose ids are in their order."""
    splits = ((piece[:cut], piece[cut:]) for piece in sorted(ids, key=ids.__getitem__) for cut in range(1, len(piece)))
    return [(left, right) for left, right in splits if left in ids and right in ids]
