"""A chat backend of your own with a Monitor inside it. From the checkout:

    STORE=state.db uvicorn --app-dir examples chat_backend:app --workers 2 --no-access-log

Every worker opens the same store, a SQLite file or a postgresql:// URL. Signing users in is left to your backend.
"""

import logging
import os
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager

from fastapi import FastAPI, HTTPException, Request
from pydantic import BaseModel

from erisk_edge import InputError, Message, Monitor, OverloadError, StoreError
from erisk_edge.batching import Batcher


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[None]:
    # Opened here, not on import, so that each worker process has its own connection.
    with Monitor(os.environ.get("MODEL"), os.environ["STORE"]) as monitor:
        async with aclosing(Batcher(monitor)) as app.state.batcher:
            yield


app = FastAPI(lifespan=lifespan, openapi_url=None)


class Post(BaseModel):
    id: str
    author: str
    text: str


@app.post("/posts", status_code=204)
async def add_post(post: Post, request: Request) -> None:
    """The author is told nothing: risks are for moderators."""
    try:
        assessment = await request.app.state.batcher.observe(Message(post.author, post.text, post.id))
    except InputError as error:
        raise HTTPException(422, str(error)) from None
    except OverloadError, StoreError:
        raise HTTPException(503, "send the post again, with the same id") from None
    for alert in assessment.alerts:
        logging.warning("alert %s waits for a moderator", alert.id)
