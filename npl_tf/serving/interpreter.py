"""All that the SavedModel of an NPL offers."""

from npl_tf.model.npl import NPL
from npl_tf.serving.signature import Served
from npl_tf.serving.step import Step, category_texts, input_names
from npl_tf.serving.whole_run import whole_run_signatures
from npl_tf.tasks import built_in_task


def served_interpreter(model: NPL) -> Served:
    task, step = built_in_task(model.spec), Step(model).signature()
    signatures = {"serving_default": step, "step": step}
    spec, names = model.spec.get_config(), input_names(model.spec)
    for field in spec["fields"]:
        field |= {"input": names[field["name"]], "texts": category_texts(field["categories"])}
    return Served(signatures | (whole_run_signatures(model, task) if task else {}), spec)
