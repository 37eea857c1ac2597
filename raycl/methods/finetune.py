from raycl.methods.base import Method, method


@method("finetune")
class Finetune(Method):
    """Cross-entropy on the new rows, with nothing against forgetting. The papers call it VAN."""

    printed_name = "Fine-tuning"
