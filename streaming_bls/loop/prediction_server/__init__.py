"""The prediction server: answers requests over HTTP, as a plain ASGI application."""
