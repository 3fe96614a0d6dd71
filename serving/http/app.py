"""The routes and the middleware, put together."""

from importlib.metadata import version

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from serving import web
from serving.http import audio_routes, bazarr_routes, deepgram_routes, openapi, status_routes, whisper_cpp_routes
from serving.http.access import AccessGuard
from serving.http.batches import routes as job_routes
from serving.http.errors import as_api_error
from serving.http.pooling import routes as text_routes
from serving.http.realtime import session as realtime
from serving.http.request_log import RequestLog
from serving.http.service import Service

OTHER_PROTOCOLS = (deepgram_routes, bazarr_routes, whisper_cpp_routes)


def create_app(service: Service) -> FastAPI:
    app = FastAPI(
        title="Sayso",
        summary="Speech to text, with OpenAI's audio API.",
        version=version("sayso"),
        root_path=service.settings.root_path.rstrip("/"),
        redoc_url=None,
        generate_unique_id_function=lambda route: route.name,
        exception_handlers={HTTPException: _in_envelope, RequestValidationError: _in_envelope},
    )
    app.state.service = service
    for routes in (audio_routes, realtime, text_routes, job_routes, *OTHER_PROTOCOLS, status_routes, web):
        app.include_router(routes.router)
    app.add_middleware(AccessGuard, settings=service.settings)
    dialects = {path: routes.DIALECT for routes in OTHER_PROTOCOLS for path in routes.PATHS}
    app.add_middleware(RequestLog, metrics=service.metrics, dialects=dialects)  # added last, so it is outermost
    openapi.complete(app.openapi(), open_paths={"/health"})
    return app


async def _in_envelope(request: Request, error: Exception) -> Response:
    """FastAPI would answer these two itself, in a shape that OpenAI's clients cannot read."""
    return as_api_error(error).response()
