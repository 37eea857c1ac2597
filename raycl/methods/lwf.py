from __future__ import annotations

from raycl.component import setting
from raycl.lazy import F, torch
from raycl.methods.base import Batch, Net, State, TaskView, class_mask, method
from raycl.methods.distiller import Distiller
from raycl.models.net import MASKED


@method("lwf")
class LearningWithoutForgetting(Distiller):
    """Learning without forgetting (Li and Hoiem, 2017): on the new rows, match the old network's old classes.

    The loss is cross-entropy among the classes seen, plus α × −Σ softmax(z_old / T) · log softmax(z / T)
    among the old ones. Before a task of new classes, only their outputs are trained, for as many epochs.
    """

    printed_name = "LwF"

    alpha: float = setting(default=1.0, help="α, the weight of distillation", ge=0, later=True)
    temperature: float = setting(default=2.0, help="T, which softens the outputs", gt=0, later=True)

    def start_task(self, net: Net, task: TaskView, state: State) -> None:
        super().start_task(net, task, state)
        if task.index and not state["old"][list(task.classes)].any():
            self.warm_up(net, task)

    def warm_up(self, net: Net, task: TaskView) -> None:
        """Plain SGD on the head, with the cross-entropy among the task's classes."""
        head, own = net.head, class_mask(net, task.classes)
        batches = [(net.features(b.x), b.one_hot(net.classes)) for b in task.batches(task.batch_size)]
        for features, labels in batches * task.epochs:
            move = (labels - head(features).where(own, MASKED).softmax(1)) * (net.lr / len(labels))
            head.weight.addmm_(move.T, features)
            if head.bias is not None:
                head.bias.add_(move.sum(0))

    def loss(self, net: Net, new: Batch, old: Batch | None, state: State) -> torch.Tensor:
        outputs = net(new.x)
        loss = F.cross_entropy(net.masked(outputs, new).where(state["seen"], MASKED), new.y)
        if "teacher" not in state:
            return loss
        then, now = (
            (logits / self.temperature).where(state["old"], MASKED)
            for logits in (net.as_of(state["teacher"], new.x), outputs)
        )
        return loss - self.alpha * (then.softmax(1) * now.log_softmax(1)).sum(1).mean()
