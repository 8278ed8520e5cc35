"""Calls a served model over gRPC. It needs `tensorflow-serving-api`.

    python export/grpc_client.py addition '{"a": "48", "b": "25"}' '{"a": "1", "b": "2"}'

Each row is a JSON object of the signature's inputs. One JSON object is printed for each.
"""

import argparse
import json
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import grpc
import numpy as np
import tensorflow as tf
from tensorflow_serving.apis.get_model_metadata_pb2 import GetModelMetadataRequest, SignatureDefMap
from tensorflow_serving.apis.predict_pb2 import PredictRequest
from tensorflow_serving.apis.prediction_service_pb2_grpc import PredictionServiceStub

Row = Mapping[str, Any]

_TIMEOUT = 60


def to_request(model: str, signature: str, inputs: Any, rows: Sequence[Row]) -> PredictRequest:
    """`inputs` are those of the signature's SignatureDef, which give each one's type."""
    request = PredictRequest(model_spec={"name": model, "signature_name": signature})
    for name, info in inputs.items():
        request.inputs[name].CopyFrom(tf.make_tensor_proto([row[name] for row in rows], info.dtype))
    return request


def to_rows(outputs: Mapping[str, Any]) -> list[Row]:
    columns = [tf.make_ndarray(tensor) for tensor in outputs.values()]
    decode = np.frompyfunc(bytes.decode, 1, 1)
    lists = [(decode(column) if column.dtype == object else column).tolist() for column in columns]
    return [dict(zip(outputs, values, strict=True)) for values in zip(*lists, strict=True)]


class Client:
    """`server` is HOST:PORT. The connection is not encrypted."""

    def __init__(self, server: str, model: str) -> None:
        channel = grpc.insecure_channel(server, [("grpc.max_receive_message_length", -1)])
        self._stub, self._model = PredictionServiceStub(channel), model
        question = GetModelMetadataRequest(
            model_spec={"name": model}, metadata_field=["signature_def"]
        )
        metadata = self._stub.GetModelMetadata(question, _TIMEOUT).metadata["signature_def"]
        self.signatures = dict(SignatureDefMap.FromString(metadata.value).signature_def)

    def predict(self, rows: Sequence[Row], signature: str = "serving_default") -> list[Row]:
        request = to_request(self._model, signature, self.signatures[signature].inputs, rows)
        return to_rows(self._stub.Predict(request, _TIMEOUT).outputs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model")
    parser.add_argument("rows", nargs="+", type=json.loads, metavar="ROW")
    parser.add_argument("--server", default="localhost:8500", metavar="HOST:PORT")
    parser.add_argument("--signature", default="serving_default")
    options = parser.parse_args()
    try:
        answers = Client(options.server, options.model).predict(options.rows, options.signature)
    except grpc.RpcError as error:
        sys.exit(f"the call to {options.server} failed: {error.details()}")
    except KeyError as error:
        sys.exit(f"the model has no signature, or a row has no input, named {error}")
    print(*map(json.dumps, answers), sep="\n")


if __name__ == "__main__":
    main()
