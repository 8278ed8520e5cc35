"""Calls a served model over REST, with the standard library alone.

    python export/rest_client.py addition '{"a": "48", "b": "25"}' '{"a": "1", "b": "2"}'

Each row is a JSON object of the signature's inputs. One JSON object is printed for each.
"""

import argparse
import json
import sys
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Mapping, Sequence
from typing import Any


def predict(
    server: str, model: str, rows: Sequence[Mapping[str, Any]], signature: str = "serving_default"
) -> list[Any]:
    """`server` is HOST:PORT. An absent quantity is 1e38 or NaN; the server refuses null."""
    request = urllib.request.Request(
        f"http://{server}/v1/models/{urllib.parse.quote(model, safe='')}:predict",
        json.dumps({"signature_name": signature, "instances": rows}).encode(),
        {"Content-Type": "application/json"},
    )
    with urllib.request.urlopen(request, timeout=60) as response:
        return json.load(response)["predictions"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model")
    parser.add_argument("rows", nargs="+", type=json.loads, metavar="ROW")
    parser.add_argument("--server", default="localhost:8501", metavar="HOST:PORT")
    parser.add_argument("--signature", default="serving_default")
    options = parser.parse_args()
    try:
        answers = predict(options.server, options.model, options.rows, options.signature)
    except urllib.error.HTTPError as error:
        sys.exit(f"the server refused the request: {error.read().decode()}")
    except OSError as error:
        sys.exit(f"no answer from {options.server}: {error}")
    print(*map(json.dumps, answers), sep="\n")


if __name__ == "__main__":
    main()
