from raycl.component import setting
from raycl.methods.base import Method, Net, State, TaskView, method


@method("gdumb")
class GDumb(Method):
    """GDumb (Prabhu et al., 2020): fill the memory, and after each task train a new network on it alone."""

    printed_name = "GDumb"
    replays = True
    defaults = {"writer": "class-balanced"}

    memory_epochs: int = setting(default=50, help="passes over the memory after each task", ge=1, le=10_000)

    @property
    def passes_over_memory(self) -> int:
        return self.memory_epochs

    def start_task(self, net: Net, task: TaskView, state: State) -> None:
        if task.index:
            net.reset(task.new_module())
