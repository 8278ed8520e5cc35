"""All that the SavedModel of an NPL offers."""

from npl_tf.decoding.greedy import require_fit
from npl_tf.errors import InputError
from npl_tf.model.npl import NPL
from npl_tf.serving.network_step import NetworkStep
from npl_tf.serving.observations import NO_QUANTITY, category_texts, input_names
from npl_tf.serving.script_step import ScriptStep
from npl_tf.serving.signature import Served
from npl_tf.serving.whole_run import whole_run_signatures
from npl_tf.tasks import Task, built_in_task


def served_interpreter(model: NPL, task: Task | None, engine: str | None) -> Served:
    """With whole runs of `task`, or else of the built-in task that the model fits, if any."""
    script, task = model.script_for(engine), task or built_in_task(model.spec)
    step = (ScriptStep(script, model.spec) if script else NetworkStep(model)).signature()
    signatures = {"serving_default": step, "step": step}
    if task:
        require_fit(model, task)
        if task.example_request is None:
            raise InputError(
                f"the task {task.name} cannot be served: it needs `example_request`, "
                "`read_requests` and `write_answers`; without a task, an export takes single steps"
            )
        signatures |= whole_run_signatures(model, script, task, task.example_request)
    facts, names = model.spec.get_config(), input_names(model.spec)
    for described, field in zip(facts["fields"], model.spec.fields, strict=True):
        described["input"], described["texts"] = names[field.name], category_texts(field.categories)
        described["absent"] = "" if field.categories else NO_QUANTITY
    engine = "script" if script else "network"
    return Served(signatures, {"engine": engine, **facts}, one_thread=bool(script))
