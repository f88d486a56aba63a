"""What sampling needs to know of a SentencePiece model."""

from collections.abc import Iterator
from typing import Any

# Numbers from sentencepiece_model.proto.
_PIECE, _TRAINER_SPEC, _TYPE = 1, 2, 3
_NORMAL, _USER_DEFINED, _UNUSED, _BYTE = 1, 4, 5, 6
_ALGORITHMS = {1: "unigram", 2: "bpe", 3: "word", 4: "char"}


class PieceTable:
    """The pieces that can match text, with their scores."""

    def __init__(self, processor: Any) -> None:
        model = list(_fields(processor.serialized_model_proto()))
        types = [dict(_fields(piece)).get(_TYPE, _NORMAL) for field, piece in model if field == _PIECE]
        self.algorithm = _ALGORITHMS.get(dict(_fields(dict(model).get(_TRAINER_SPEC, b""))).get(_TYPE, 1))
        self.has_unused = _UNUSED in types
        matching = [index for index, kind in enumerate(types) if kind in (_NORMAL, _USER_DEFINED)]
        self.ids: dict[str, int] = dict(zip(processor.id_to_piece(matching), matching, strict=True))
        self.scores: dict[str, float] = dict(zip(self.ids, processor.get_score(matching), strict=True))
        self.user_defined = {piece for piece, index in self.ids.items() if types[index] == _USER_DEFINED}
        self.unknown_id: int = processor.unk_id()
        self._byte_ids = [processor.piece_to_id(f"<0x{byte:02X}>") for byte in range(256)] if _BYTE in types else []

    def ids_of(self, piece: str) -> list[int]:
        if piece in self.ids:
            return [self.ids[piece]]
        return [self._byte_ids[byte] for byte in piece.encode()] if self._byte_ids else [self.unknown_id]

    def join_unknown(self, ids: list[int]) -> list[int]:
        """A run of unknown characters is one label."""
        if self.unknown_id not in ids:
            return ids
        return [index for before, index in zip([-1, *ids], ids, strict=False) if not before == index == self.unknown_id]


def _fields(message: bytes) -> Iterator[tuple[int, Any]]:
    """A protocol buffer's fields. The processor has validated it, but does not tell the types of model and pieces."""
    position = 0

    def number() -> int:
        nonlocal position
        value = shift = 0
        while True:
            byte, position = message[position], position + 1
            value, shift = value | (byte & 0x7F) << shift, shift + 7
            if byte < 0x80:
                return value

    while position < len(message):
        field, wire_type = divmod(number(), 8)
        if wire_type == 0:
            yield field, number()
        else:
            size = number() if wire_type == 2 else 8 if wire_type == 1 else 4
            yield field, message[position : position + size]
            position += size
