"""The fields of each route's request, and how they become the one kind of request that a text model takes."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Annotated, Any, ClassVar, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field, ValidationError, WrapValidator, model_validator
from pydantic_core import PydanticCustomError

from asr import OptionError, TextOptions
from serving.http.errors import ApiError
from serving.http.pooling.encodings import CohereType, Dtype, Endianness

TextTask = Literal["embed", "token_embed", "classify", "token_classify", "score"]


def _described(what: str) -> WrapValidator:
    """pydantic would report the first member of a union, by its Python name."""

    def validate(value: Any, handler: Any) -> Any:
        try:
            return handler(value)
        except ValidationError:
            raise PydanticCustomError("wrong_shape", "must be {what}", {"what": what}) from None

    return WrapValidator(validate)


_FAIL_FAST = Field(fail_fast=True)  # or a long list of the wrong kind would make an error for each item

Strings = Annotated[list[str], _FAIL_FAST]
TokenIds = Annotated[list[int], _FAIL_FAST]
Texts = Annotated[str | Strings, _described("a string or a list of strings")]
Input = Annotated[
    str | Strings | TokenIds | Annotated[list[TokenIds], _FAIL_FAST],
    _described("a string, a list of strings, a list of token ids or a list of such lists"),
]


class TextRequest(NamedTuple):
    task: TextTask | None  # None is the model's main one
    texts: str | Sequence[Any]
    options: TextOptions
    queries: str | Sequence[str] = ()


class Fields(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    model: str = Field("", description="A loaded model. The default is the first that is made for this route.")
    user: str | None = Field(None, description="Not used.")
    request_id: str | None = Field(None, max_length=128, description="The reply's id.")
    priority: Literal[0] = Field(0, description="A request's priority follows from its size, and cannot be set.")

    @model_validator(mode="before")
    @classmethod
    def _as_clients_send_them(cls, sent: Any) -> Any:
        """null is no value."""
        if not isinstance(sent, dict):
            return sent
        fields = {name: value for name, value in sent.items() if value is not None}
        for name in fields.keys() - cls.model_fields.keys():
            message = f"the field {name[:50]!r} is not supported; the fields are {', '.join(cls.model_fields)}"
            raise ApiError(400, message, param=name[:50], code="unsupported_parameter")
        return fields

    @abstractmethod
    def text_request(self) -> TextRequest: ...

    def field_names(self) -> dict[str, str]:
        """Return what this request calls the options and arguments that an error may name, where that differs."""
        return {}


class _VllmFields(Fields):
    add_special_tokens: bool = Field(True, description="Token ids are always taken as they are.")
    truncate_prompt_tokens: int | None = Field(None, ge=-1, description="Cut to this length; -1 is the model's limit.")
    truncation_side: Literal["right", "left"] = Field("right", description="The side that is cut off.")
    use_activation: bool = Field(True, description="false gives outputs with no normalising, softmax or sigmoid.")

    def field_names(self) -> dict[str, str]:
        return {
            "max_tokens": "truncate_prompt_tokens",
            "max_query_tokens": "max_tokens_per_query",
            "max_document_tokens": "max_tokens_per_doc",
            "special_tokens": "add_special_tokens",
        }

    def _options(self, **more: Any) -> TextOptions:
        side: Literal["end", "start"] = "end" if self.truncation_side == "right" else "start"
        return TextOptions(
            truncate=None if self.truncate_prompt_tokens is None else side,
            max_tokens=None if self.truncate_prompt_tokens == -1 else self.truncate_prompt_tokens,
            special_tokens=self.add_special_tokens,
            activation=self.use_activation,
            **more,
        )


class ClassifyFields(_VllmFields):
    input: Input

    def text_request(self) -> TextRequest:
        return TextRequest("classify", self.input, self._options())


class EmbeddingFields(_VllmFields):
    input: Input
    dimensions: int | None = Field(None, description="Keep only this many of an embedding's first values.")
    encoding_format: Literal["float", "base64", "bytes", "bytes_only"] = "float"
    embed_dtype: Dtype = Field("float32", description="For any encoding_format but float.")
    endianness: Endianness = Field("native", description="For any encoding_format but float.")

    def text_request(self) -> TextRequest:
        if self.encoding_format == "float" and self.embed_dtype != "float32":
            raise OptionError("embed_dtype needs the encoding_format base64, bytes or bytes_only", "embed_dtype")
        return TextRequest("embed", self.input, self._options(dimensions=self.dimensions))


class PoolingFields(EmbeddingFields):
    task: Literal["embed", "token_embed", "classify", "token_classify"] | None = Field(
        None, description="The default is the first of these that the model has."
    )

    def text_request(self) -> TextRequest:
        return super().text_request()._replace(task=self.task)


class _PairFields(_VllmFields):
    instruction: str | None = Field(None, description="What makes a document relevant, for a Qwen3 reranker.")
    max_tokens_per_query: int = Field(0, ge=0, description="Cut each query to this length first. 0 is off.")
    max_tokens_per_doc: int = Field(0, ge=0, description="Cut each document to this length first. 0 is off.")

    def _score_request(self, queries: str | Sequence[str], documents: str | Sequence[str]) -> TextRequest:
        options = self._options(
            instruction=self.instruction or None,
            max_query_tokens=self.max_tokens_per_query or None,
            max_document_tokens=self.max_tokens_per_doc or None,
        )
        return TextRequest("score", documents, options, queries)


class ScoreFields(_PairFields):
    """One pair of sides: one query for all of the documents, or one for each."""

    sides: ClassVar = [("queries", "documents"), ("queries", "items"), ("text_1", "text_2"), ("data_1", "data_2")]

    queries: Texts | None = None
    documents: Texts | None = None
    items: Texts | None = None
    text_1: Texts | None = None
    text_2: Texts | None = None
    data_1: Texts | None = None
    data_2: Texts | None = None

    def text_request(self) -> TextRequest:
        if not (names := self._sides()):
            pairs = "; ".join(" and ".join(pair) for pair in self.sides)
            raise OptionError(f"give exactly one of these pairs of fields: {pairs}", "queries")
        return self._score_request(getattr(self, names["queries"]), getattr(self, names["documents"]))

    def field_names(self) -> dict[str, str]:
        return super().field_names() | self._sides()

    def _sides(self) -> dict[str, str]:
        given = self.model_fields_set & {name for pair in self.sides for name in pair}
        return next(
            ({"queries": first, "documents": second} for first, second in self.sides if given == {first, second}), {}
        )


class RerankFields(_PairFields):
    query: str
    documents: Annotated[
        Annotated[list[str | Annotated[dict[Literal["text"], str], Field(min_length=1)]], _FAIL_FAST],
        _described('a list of strings, or of objects such as {"text": "..."}'),
    ]
    top_n: int = Field(0, ge=0, description="How many of the best to return. 0 is all.")
    return_documents: bool = True

    @property
    def texts(self) -> list[str]:
        return [each if isinstance(each, str) else each["text"] for each in self.documents]

    def text_request(self) -> TextRequest:
        return self._score_request(self.query, self.texts)

    def field_names(self) -> dict[str, str]:
        return super().field_names() | {"queries": "query"}


class CohereFields(Fields):
    texts: Strings | None = None
    inputs: Annotated[list[dict[str, Any]], _FAIL_FAST] | None = Field(
        None, description='In place of texts: each is {"content": [{"type": "text", "text": "..."}]}.'
    )
    input_type: str | None = Field(None, description="search_query, search_document, or one of the model's prompts.")
    output_dimension: int | None = Field(None, description="Keep only this many of an embedding's first values.")
    embedding_types: Annotated[list[CohereType], _FAIL_FAST] = Field(["float"], min_length=1)
    truncate: Literal["END", "START", "NONE"] = Field("END", description="NONE refuses a text that is too long.")
    max_tokens: int | None = Field(None, description="The default is the model's limit.")

    @property
    def given_texts(self) -> list[str]:
        if (self.texts is None) == (self.inputs is None):
            raise OptionError("give exactly one of texts and inputs", "texts")
        try:
            return self.texts or [" ".join(part["text"] for part in each["content"]) for each in self.inputs or ()]
        except (KeyError, TypeError):
            raise OptionError("each of inputs must have content that is a list of text parts", "inputs") from None

    def text_request(self) -> TextRequest:
        sides: dict[str, Literal["end", "start"]] = {"END": "end", "START": "start"}
        kinds = {"search_query": "query", "search_document": "document"}
        options = TextOptions(
            truncate=sides.get(self.truncate),
            max_tokens=self.max_tokens,
            dimensions=self.output_dimension,
            input_type=kinds.get(self.input_type or "", self.input_type),
        )
        return TextRequest("embed", self.given_texts, options)

    def field_names(self) -> dict[str, str]:
        return {"input": "inputs" if self.inputs else "texts", "dimensions": "output_dimension"}
