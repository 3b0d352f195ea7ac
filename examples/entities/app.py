"""A web form that highlights entities. It asks a loop for them, and sends edits over Kafka.

docs/guide.md runs it.
"""

import argparse
import asyncio
from pathlib import Path

import msgspec
from aiohttp import web
from kafka import KafkaProducer
from kafka.errors import KafkaError

from streaming_bls import AsyncClient, EventError, Feedback, UnavailableError

PAGE = Path(__file__).with_name("index.html")
PATIENCE_S = 5


def make_app(url: str, kafka: str, name: str) -> web.Application:
    client, wait_ms = AsyncClient(url, retries=1), 1000 * PATIENCE_S
    producer = KafkaProducer(
        bootstrap_servers=kafka, bootstrap_timeout_ms=wait_ms, max_block_ms=wait_ms
    )

    def produce(event: Feedback) -> None:
        """Both calls may block."""
        producer.send(f"{name}.feedback", msgspec.json.encode(event)).get(PATIENCE_S)

    async def page(request: web.Request) -> web.FileResponse:
        return web.FileResponse(PAGE)

    async def entities(request: web.Request) -> web.Response:
        try:
            # JavaScript counts offsets in UTF-16.
            prediction = await client.predict(await request.text(), offset_unit="utf16")
        except EventError as error:
            raise web.HTTPBadRequest(text=str(error)) from error
        except UnavailableError as error:
            raise web.HTTPServiceUnavailable(text=str(error)) from error
        return web.json_response(msgspec.to_builtins(prediction))

    async def edits(request: web.Request) -> web.Response:
        try:
            event = msgspec.json.decode(await request.read(), type=Feedback)
        except msgspec.DecodeError as error:
            raise web.HTTPBadRequest(text=str(error)) from error
        try:
            await asyncio.to_thread(produce, event)
        except KafkaError as error:
            # It may yet arrive. The loop learns an event once, so sending it again is safe.
            raise web.HTTPServiceUnavailable(text="Kafka does not answer") from error
        return web.Response(status=204)

    async def close(app: web.Application) -> None:
        producer.close(PATIENCE_S)
        await client.close()

    app = web.Application()
    app.add_routes([web.get("/", page), web.post("/entities", entities), web.post("/edits", edits)])
    app.on_cleanup.append(close)
    return app


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--url", default="http://127.0.0.1:8000", help="the loop's address")
    parser.add_argument("--kafka", default="127.0.0.1:9092")
    parser.add_argument("--name", default="entities", help="the loop's name")
    parser.add_argument("--port", type=int, default=8080)
    options = parser.parse_args()
    try:
        application = make_app(options.url, options.kafka, options.name)
    except KafkaError:
        parser.exit(1, f"Kafka does not answer at {options.kafka}\n")
    web.run_app(application, host="127.0.0.1", port=options.port)
