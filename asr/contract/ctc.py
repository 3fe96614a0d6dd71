"""What a family declares if it can time any text letter by letter."""

from abc import abstractmethod

from asr.contract.family import TransducerFamily


class CtcFamily(TransducerFamily):
    """Its encoder's output is a CTC head's log-probabilities of letters: [rows, vocab_size]."""

    separator: int | None  # the token between words, if it has one

    @abstractmethod
    def spell(self, letter: str) -> list[int]:
        """Return the tokens for a letter, whatever its case and accents. Empty if the model has none."""
