"""A script as structured code: text for people, and a Python module that runs on its own.

`blocks` turns a program's graph into basic blocks, and `structure` turns those into statements.
`explanation` and `module` each write the statements in their own `notation`.
"""

from npl_tf.scripts.printing.explanation import explain
from npl_tf.scripts.printing.module import python_module

__all__ = ["explain", "python_module"]
