"""The files of the built-in page."""

from pathlib import Path

from streaming_bls.loop.prediction_server.http import Call, Headers, Response, Route

_FOLDER = Path(__file__).with_name("static")
_CONTENT_TYPES = {
    ".html": b"text/html; charset=utf-8",
    ".css": b"text/css; charset=utf-8",
    ".js": b"text/javascript; charset=utf-8",
    ".svg": b"image/svg+xml",
}
_HEADERS: Headers = (
    (b"content-security-policy", b"default-src 'self'; base-uri 'none'; frame-ancestors 'none'"),
    (b"x-content-type-options", b"nosniff"),
    (b"cache-control", b"no-cache"),
)


def page_routes() -> list[Route]:
    """A route for each file, so that no path from a request reaches the file system."""
    files = [file for file in sorted(_FOLDER.glob("*")) if file.suffix in _CONTENT_TYPES]
    return [
        _route("/" if file.name == "index.html" else f"/static/{file.name}", file) for file in files
    ]


def _route(path: str, file: Path) -> Route:
    response = Response(file.read_bytes(), 200, _CONTENT_TYPES[file.suffix], _HEADERS)

    async def handler(call: Call) -> Response:
        return response

    return Route("GET", path, "page", handler)
