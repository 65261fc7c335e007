"""Runs schemathesis (pip install schemathesis) on a temporary server, against the server's own OpenAPI document."""

import random
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import click

from harness import TOKEN, Postgres, Server, create_client, generate_chat_line

CHECKS = (
    "not_a_server_error",
    "ignored_auth",
    "status_code_conformance",
    "content_type_conformance",
    "response_schema_conformance",
)


@click.command(help=__doc__)
@click.option("--postgres", is_flag=True, help="On PostgreSQL.  [default: SQLite]")
@click.option("--examples", default=200, show_default=True, help="For each operation and phase.")
@click.option("--model", type=click.Path(path_type=Path))
def main(postgres: bool, examples: int, model: Path | None) -> None:
    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        store = stack.enter_context(Postgres()).create_store_url() if postgres else directory / "state.db"
        arguments = ["--store", store, "--keep-evidence", *(["--model", model] if model else [])]
        server = stack.enter_context(Server(directory, *arguments))
        with create_client(f"{server.url}") as http:  # alerts to list and review
            rng = random.Random(0)
            records = [{"subject": f"s{number % 20}", "text": generate_chat_line(rng)} for number in range(400)]
            http.post("/v1/messages", json=records).raise_for_status()
            (directory / "openapi.json").write_bytes(http.get("/openapi.json").raise_for_status().content)
        command = [str(Path(sys.executable).with_name("schemathesis")), "run", "openapi.json", f"--url={server.url}"]
        command += [f"--header=Authorization: Bearer {TOKEN}", f"--checks={','.join(CHECKS)}"]
        status = subprocess.call([*command, f"--max-examples={examples}", "--seed=0"], cwd=directory)
        click.echo(server.log.read_text(), nl=False)
    sys.exit(status)


if __name__ == "__main__":
    main()
