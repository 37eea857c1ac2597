"""Methods: one file each. docs/methods.md lists where they depart from their papers."""

# In the order that `raycl list` shows them.
from raycl.methods import finetune, er, agem, mer, ewc, mas, rwalk, pnn  # noqa: F401, I001
from raycl.methods import single_task, multi_task, ahb, ahbn, combined_replay, icarl_fc  # noqa: F401
from raycl.methods import der, derpp, er_ace, gdumb, ncm, ridge  # noqa: F401
from raycl.methods import lwf, si, oewc, gem, icarl, mir, scr, slda, fecam, ranpac  # noqa: F401
from raycl.methods.base import Method, State, TaskView, method

__all__ = ["Method", "State", "TaskView", "method"]
