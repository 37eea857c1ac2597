from raycl.methods.base import Method, Net, State, TaskView, method


@method("pnn")
class ProgressiveNetwork(Method):
    """Progressive networks (Rusu et al., 2016): a new column for each task, fed by the frozen earlier ones.

    Layer l of column k computes f(Wₗᵏ hₗᵏ + Σⱼ Uₗʲᵏ hₗʲ), where hₗʲ is the input of column j < k to layer l.
    A task is tested on its own column, so nothing is forgotten.
    """

    printed_name = "PNN"
    keeps_past = True
    packable = False
    networks = ("mlp", "resnet18")

    def start_task(self, net: Net, task: TaskView, state: State) -> None:
        from raycl.models.progressive import grown

        if task.index:
            net.reset(grown(net.module, task.new_module(), task.rng))

    def workload(self, new: int, old: int, task: int) -> tuple[int, float]:
        return 1 + task, new * (1 + task / 2)
