"""A page on this machine's loopback address that predicts as you draw."""

import base64
import io
import logging
import socket
from pathlib import Path
from typing import Any

from PIL import Image
lazy from flask import Flask, render_template, request
lazy from werkzeug.serving import make_server

from evalkit import InputError

from .checkpoint import BEST
from .data import to_bytes
from .pictures import open_picture, prepare
from .predict import Model
from .train import RUNS, train

HOST = "127.0.0.1"
MOST_MEGABYTES = 32


def serve(run: Path | None = None, port: int = 0) -> None:
    """Print the page's address, and serve it until Ctrl-C. Port 0 takes a free one.

    Without `run`, it serves the newest digit reader under runs/, and trains one if there is none.
    """
    if not 0 <= port <= 65535:
        raise InputError(f"--port must be from 0 to 65535, but is {port}.")
    app = create_app(Path(run or _digit_reader()))
    try:
        listener = socket.create_server((HOST, port))
    except OSError as error:
        raise InputError(
            f"Port {port} is in use or not allowed. Leave out --port to get a free one."
        ) from error
    logging.getLogger("werkzeug").setLevel(logging.WARNING)  # else every stroke logs a dozen requests
    with listener:
        server = make_server(HOST, port, app, threaded=True, fd=listener.fileno())
        print(f"Draw at http://{HOST}:{listener.getsockname()[1]}/ (Ctrl-C stops)", flush=True)
        server.serve_forever()


def _digit_reader() -> Path:
    models = RUNS.glob(f"digits-*/{BEST.as_posix()}")
    newest = max(models, key=lambda model: model.stat().st_mtime, default=None)
    return newest.parents[len(BEST.parts) - 1] if newest else train(name="digits")


def create_app(run: Path) -> Flask:
    """The page at /, and POST /predict, which answers a picture's bytes with the model's guesses."""
    model = Model(run)
    preprocessing = model.blueprint.preprocessing
    app = Flask(__name__, template_folder=Path(__file__).parent, static_folder=None)
    # Trusting only these names stops a web site that points its own name at the loopback address.
    app.config.update(MAX_CONTENT_LENGTH=MOST_MEGABYTES * 2**20, TRUSTED_HOSTS=[HOST, "localhost"])

    @app.get("/")
    def page() -> str:
        return render_template(
            "draw.html", name=run.resolve().name, blueprint=model.blueprint, megabytes=MOST_MEGABYTES
        )

    @app.post("/predict")
    def guess() -> dict[str, Any]:
        pixels = prepare(open_picture(io.BytesIO(request.get_data()), "that file"), preprocessing)
        seen = io.BytesIO()
        Image.fromarray(to_bytes(pixels, preprocessing).squeeze()).save(seen, "PNG")
        return {"guesses": model.guesses(pixels), "seen": base64.b64encode(seen.getvalue()).decode()}

    @app.errorhandler(InputError)
    def refuse(error: InputError) -> tuple[dict[str, str], int]:
        return {"error": str(error)}, 400

    return app
