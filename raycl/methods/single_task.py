from raycl.methods.base import Method, Net, State, TaskView, method


@method("single-task")
class SingleTask(Method):
    """A new network for each task, tested on that task alone: no forgetting, and no transfer."""

    printed_name = "Single-task"
    keeps_past = True

    def start_task(self, net: Net, task: TaskView, state: State) -> None:
        if task.index:
            net.reset(task.new_module())
