"""What loading needs to know of any family, whether it generates or pools."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

from asr.layers.checkpoint import WEIGHT_FILES, Checkpoint
from asr.layers.weights import Weights


class Model(ABC):
    """A subclass is a family, and an instance is one loaded model."""

    int8_by_default: ClassVar[bool] = False  # only once its error has been measured on real weights
    gpu_dtypes: ClassVar[tuple[str, ...]] = ("bfloat16", "float16")  # that it is safe in, the default first
    revision = ""  # of the files that it was loaded from

    @classmethod
    @abstractmethod
    def recognises(cls, checkpoint: Checkpoint) -> bool:
        """Whether the checkpoint is this family's.

        During a download, only the top folder's .json, .yaml, .txt and .ark files are there to go by.
        """

    @classmethod
    def files(cls, checkpoint: Checkpoint) -> Sequence[Sequence[str]]:
        """Return what to fetch from the hub. Each entry lists glob patterns, of which the first found will do."""
        return [("tokenizer.json", "merges.txt"), WEIGHT_FILES]

    @classmethod
    def suits_int8(cls, checkpoint: Checkpoint) -> bool:
        """Whether int8 is the checkpoint's default on a CPU."""
        return cls.int8_by_default

    @abstractmethod
    def __init__(self, weights: Weights, sparse_padding: bool) -> None:
        """Load the model. Unless `sparse_padding`, an encoder that pads its clips computes all of the padding."""
