"""The HTTP side of a prediction server: a plain ASGI application."""
