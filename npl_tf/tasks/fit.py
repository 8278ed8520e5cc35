"""Whether a model can act in a task whose Spec is not exactly its own.

A Spec that was inferred from a task's traces has another order, and lacks what they never showed.
If none was annotated, it also has programs of its own.
"""

import dataclasses

from npl_tf.traces.spec import Field, Spec, constants, index_values


def misfit(model: Spec, task: Spec) -> str | None:
    """What the model's Spec has and the task's lacks, or None if it fits."""
    if model.programs[0].name != task.programs[0].name:
        return f"the top-level program {model.programs[0].name!r}"
    fields = {field.name: field for field in task.fields}
    for field in model.fields:
        if field.name not in fields or not _field_fits(field, fields[field.name]):
            return f"the field {field}"
    for ours, theirs in ((model.operations, task.operations), (model.programs, task.programs)):
        slots = {symbol.name: symbol.slots for symbol in theirs}
        for symbol in ours:
            known = slots.get(symbol.name)
            if known is None and ours is model.programs:
                continue
            if known is None or len(known) != len(symbol.slots):
                return str(symbol)
            for values, allowed in zip(symbol.slots, known, strict=True):
                if index_values(constants(values)).keys() - index_values(allowed).keys():
                    return str(symbol)
    return None


def run_spec(model: Spec, task: Spec) -> Spec:
    """That of a run's actions: the task's Spec, and then the programs that only the model has."""
    known = {program.name for program in task.programs}
    own = [program for program in model.programs if program.name not in known]
    return dataclasses.replace(task, programs=[*task.programs, *own]) if own else task


def _field_fits(ours: Field, theirs: Field) -> bool:
    if ours.shape != theirs.shape:
        return False
    if ours.categories and theirs.categories:
        return index_values(constants(ours.categories)).keys() <= theirs.category_index.keys()
    listed = constants([*ours.categories, *theirs.categories])
    return all(type(value) in (int, float) for value in listed)
