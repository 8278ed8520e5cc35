"""Small event logs for tests."""

import npl_tf


def saved(folder, text, name="log.csv", encoding="utf-8"):
    (folder / name).write_bytes(text.encode(encoding))
    return folder / name


def outlines(source, **options):
    """Each case as text, such as {"a": "FETCH[ walk pick ] send"}."""
    spelled = {1: "{}", 2: "{}[", 3: "]"}
    return {
        trace.extras.get("id"): " ".join(spelled[a.kind].format(a) for a in trace.actions[:-1])
        for trace in npl_tf.read_traces(source, **options)
    }
