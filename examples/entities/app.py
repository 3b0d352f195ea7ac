"""A web form that highlights entities. It asks a loop for them, and sends edits over Kafka.

docs/guide.md runs it.
"""

import argparse
import asyncio
from pathlib import Path

import msgspec
from aiohttp import web
from kafka import KafkaProducer

from streaming_bls import AsyncClient, EventError, Feedback, UnavailableError

PAGE = Path(__file__).with_name("index.html")


def make_app(url: str, kafka: str, name: str) -> web.Application:
    client, producer = AsyncClient(url), KafkaProducer(bootstrap_servers=kafka)

    async def page(request: web.Request) -> web.FileResponse:
        return web.FileResponse(PAGE)

    async def entities(request: web.Request) -> web.Response:
        try:
            # JavaScript counts offsets in UTF-16.
            prediction = await client.predict(await request.text(), offset_unit="utf16")
        except (EventError, UnavailableError) as error:
            raise web.HTTPBadRequest(text=str(error)) from error
        return web.json_response(msgspec.to_builtins(prediction))

    async def edits(request: web.Request) -> web.Response:
        try:
            event = msgspec.json.decode(await request.read(), type=Feedback)
        except msgspec.DecodeError as error:
            raise web.HTTPBadRequest(text=str(error)) from error
        sent = producer.send(f"{name}.feedback", msgspec.json.encode(event))
        await asyncio.to_thread(sent.get, 10)
        return web.Response(status=204)

    async def close(app: web.Application) -> None:
        producer.close()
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
    application = make_app(options.url, options.kafka, options.name)
    web.run_app(application, host="127.0.0.1", port=options.port)
