"""What the server has loaded, and how it is doing."""

from fastapi import APIRouter, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from asr import ModelInfo, TextModel
from serving.http import openapi, schemas
from serving.http.service import Service, TheService
from serving.http.transcription_request import choose_model

router = APIRouter(tags=["Server"])


@router.get("/v1/models", responses=openapi.errors(503))
async def list_models(service: TheService) -> schemas.ModelList:
    """List the loaded models: those for speech, of which the first is the default, and then those for text."""
    models = service.transcriber.models | service.transcriber.text_models
    return {"object": "list", "data": [_describe(model, service) for model in models.values()]}


@router.get("/v1/models/{model:path}", responses=openapi.errors(404, 503))
async def retrieve_model(model: str, service: TheService) -> schemas.Model:
    """Describe the model that this name stands for."""
    transcriber = service.transcriber
    return _describe(transcriber.text_models.get(model) or choose_model(model, transcriber.models), service)


@router.head("/health", include_in_schema=False)
@router.get("/health", responses={503: {"model": schemas.Health, "description": "Starting, or the engine has stopped"}})
async def health(service: TheService, response: Response) -> schemas.Health:
    """200 only once the models are warm, and only while the engine runs. Needs no key."""
    if service.loaded and service.loaded.is_alive:
        return {"status": "ok"}
    response.status_code = 503
    return {"status": "failed" if service.loaded else "starting"}


@router.get("/metrics", response_class=PlainTextResponse)
async def metrics(service: TheService) -> Response:
    """Give the metrics in Prometheus's text format."""
    return Response(generate_latest(service.metrics.registry), media_type=CONTENT_TYPE_PLAIN_0_0_4)


def _describe(model: ModelInfo | TextModel, service: Service) -> schemas.Model:
    speech = model if isinstance(model, ModelInfo) else None
    return {
        "id": model.name,
        "object": "model",
        "created": service.started_at,
        "owned_by": "sayso",
        "tasks": list(model.tasks) if isinstance(model, TextModel) else ["transcribe"],
        "languages": list(speech.languages) if speech else [],
        "translates": bool(speech and speech.translates),
        "translates_english_to": list(speech.translates_english_to) if speech else [],
        "word_timestamps": bool(speech and speech.word_timestamps),
    }
