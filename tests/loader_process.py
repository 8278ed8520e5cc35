"""Runs exports in the C++ loader, in a process that never imports npl_tf."""

import concurrent.futures
import functools
import pickle
import subprocess
import sys
from pathlib import Path

KIT = Path(__file__).parents[1] / "export"


class Loader:
    def __init__(self):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.process = subprocess.Popen([sys.executable, __file__], **pipes)

    def _ask(self, *question):
        pickle.dump(question, self.process.stdin)
        self.process.stdin.flush()
        answer = pickle.load(self.process.stdout)
        if isinstance(answer, Exception):
            raise answer
        return answer

    def predict(self, path, signature, rows):
        """From a dictionary of inputs for each row, to one of outputs."""
        return self.predict_at_once(path, signature, [rows])[0]

    def predict_at_once(self, path, signature, batches):
        """Each batch in a thread of its own."""
        return self._ask("predict", path, signature, batches)

    def faults(self, path):
        return self._ask("faults", path)

    def inputs(self, path, signature):
        return self._ask("inputs", path, signature)


def main():
    sys.path.insert(0, str(KIT))
    import check_export
    import grpc_client
    import tensorflow as tf
    from saved_model_session import Session

    load = functools.cache(Session)

    def predict(path, signature, batches):
        """Through the gRPC client's own packing and unpacking."""
        session = load(path)

        def run(rows):
            request = grpc_client.to_request(
                "", signature, session.signatures[signature].inputs, rows
            )
            outputs = session.predict(signature, request.inputs)
            return grpc_client.to_rows({k: tf.make_tensor_proto(v) for k, v in outputs.items()})

        with concurrent.futures.ThreadPoolExecutor(len(batches)) as threads:
            return list(threads.map(run, batches))

    def faults(path):
        session = load(path)
        found = [*check_export.signature_faults(session), *check_export.graph_faults(session)]
        return found + list(check_export.warm_up_faults(session, path))

    def inputs(path, signature):
        return {
            name: (tf.as_dtype(info.dtype).name, [dim.size for dim in info.tensor_shape.dim[1:]])
            for name, info in load(path).signatures[signature].inputs.items()
        }

    functions = {function.__name__: function for function in (predict, faults, inputs)}
    while sys.stdin.buffer.peek(1):
        name, *arguments = pickle.load(sys.stdin.buffer)
        try:
            answer = functions[name](*arguments)
            assert "npl_tf" not in sys.modules
        except Exception as error:
            answer = RuntimeError(repr(error))
        pickle.dump(answer, sys.stdout.buffer)
        sys.stdout.flush()


if __name__ == "__main__":
    main()
