"""What LwF and iCaRL have in common."""

from raycl.methods.base import Method, Net, State, TaskView, class_mask


class Distiller(Method):
    """During a task, `state` has the `old` and the `seen` classes, and after the first task a `teacher`."""

    def start_task(self, net: Net, task: TaskView, state: State) -> None:
        state["old"] = state.get("seen", class_mask(net, ()))
        state["seen"] = state["old"] | class_mask(net, task.classes)
        if task.index:
            state["teacher"] = net.snapshot()

    def end_task(self, net: Net, task: TaskView, state: State) -> None:
        del state["old"]
        state.pop("teacher", None)
