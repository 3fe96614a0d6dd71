"""What sentence-transformers saves beside a model's weights: how to pool, how long a text may be, and prompts."""

import json
from typing import Any

from asr.contract.pooling import Activation
from asr.core.errors import ModelError
from asr.layers.checkpoint import Checkpoint

# Older releases saved a flag for each way to pool, and newer ones save its name.
_POOLING_FLAGS = {"cls_token": "cls", "mean_tokens": "mean", "max_tokens": "max"}
_ACTIVATIONS: dict[str, Activation] = {"Identity": "none", "Sigmoid": "sigmoid"}


class SentenceSettings:
    """A checkpoint's sentence-transformers settings. Without such files, they are that library's defaults."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        self._checkpoint = checkpoint
        path = checkpoint.folder / "modules.json"
        try:
            listed = json.loads(path.read_bytes()) if path.exists() else []
            self.modules = {module["type"].rpartition(".")[2]: module["path"] for module in listed}  # kind to folder
        except (ValueError, LookupError, TypeError, AttributeError):
            raise ModelError(f"{path} must be a JSON list of modules, each with a type and a path") from None
        self._general = checkpoint.settings("config_sentence_transformers.json")
        self.prompts: dict[str, str] = {name: text or "" for name, text in (self._general.get("prompts") or {}).items()}
        self.default_prompt = self.prompts.get(self._general.get("default_prompt_name") or "", "")
        self._transformer = checkpoint.settings("sentence_bert_config.json")
        self.lower_case = bool(self._transformer.get("do_lower_case"))

    @property
    def pooling_file(self) -> str | None:
        return f"{self.modules['Pooling']}/config.json" if "Pooling" in self.modules else None

    def check_modules(self, *supported: str) -> None:
        for kind in self.modules.keys() - {"Transformer", *supported}:
            raise ModelError(f"cannot run the model in {self._checkpoint.folder}: its {kind} module is not supported")

    def max_tokens(self, positions: int) -> int:
        tokenizer = self._checkpoint.settings("tokenizer_config.json")
        return int(min(positions, self._transformer.get("max_seq_length") or tokenizer.get("model_max_length") or 1e9))

    def pooling(self) -> str:
        """Return the pooling mode: cls, mean or max."""
        if not self.pooling_file:
            return "mean"
        settings = self._checkpoint.settings(self.pooling_file)
        flags = [name.removeprefix("pooling_mode_") for name, value in settings.items() if value is True]
        flagged = [_POOLING_FLAGS.get(flag, flag) for flag in flags if flag != "include_prompt"]
        named = settings.get("pooling_mode") or flagged
        mode = named if isinstance(named, str) else " and ".join(named)
        if mode not in _POOLING_FLAGS.values():
            path = self._checkpoint.folder / self.pooling_file
            raise ModelError(f"{path} must ask for cls, mean or max pooling, not {mode or 'none'}")
        if settings.get("include_prompt") is False and any(self.prompts.values()):
            raise ModelError(f"cannot run the model in {self._checkpoint.folder}: include_prompt must be true")
        return mode

    def activation(self, config: dict[str, Any], labels: int) -> Activation:
        """Return the activation of a classifier or reranker. The setting has lived in three places."""
        named = (
            self._general.get("activation_fn")
            or (config.get("sentence_transformers") or {}).get("activation_fn")
            or config.get("sbert_ce_default_activation_function")
        )
        if labels == 1:
            return _ACTIVATIONS.get(str(named).rpartition(".")[2], "sigmoid")
        kind = config.get("problem_type")
        return "none" if kind == "regression" else "sigmoid" if kind == "multi_label_classification" else "softmax"
