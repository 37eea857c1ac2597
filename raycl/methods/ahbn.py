from raycl.component import setting
from raycl.methods.ahb import AutoHeteroBuffer
from raycl.methods.base import Batch, Net, State, method


@method("ahbn")
class NoisyAutoHeteroBuffer(AutoHeteroBuffer):
    """`ahb` with noise on its memory rows, and their clean targets (Solinas et al., 2021).

    A row's R + 1 copies share one draw of the noise.
    """

    printed_name = "AHBN"
    noisy = True

    noise: float = setting(default=0.05, help="σ of the noise on memory rows", ge=0, later=True)

    def rehearse(self, net: Net, old: Batch, state: State) -> Batch:
        assert old.noise is not None
        return super().rehearse(net, old, state).replace(x=old.x + self.noise * old.noise, noise=None)
