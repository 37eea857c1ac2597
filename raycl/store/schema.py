"""The columns of a store. One may be added without a new format: it is null in older rows."""

import pyarrow as pa

FORMAT = 1
REQUIRED = frozenset({"run_id", "status", "seed", "settings", "revisions", "finished_at"})

SCHEMA = pa.schema(
    {
        "run_id": pa.string(),
        "status": pa.string(),
        "seed": pa.int64(),
        "settings": pa.string(),
        "accuracy": pa.float64(),
        "pooled_accuracy": pa.float64(),
        "task_il_accuracy": pa.float64(),
        "incremental_accuracy": pa.float64(),
        "anytime_accuracy": pa.float64(),
        "worst_case_accuracy": pa.float64(),
        "forgetting": pa.float64(),
        "accuracy_matrix": pa.list_(pa.list_(pa.float64())),
        "class_accuracy": pa.list_(pa.float64()),
        "curve_steps": pa.list_(pa.int64()),
        "curve_accuracies": pa.list_(pa.list_(pa.float64())),
        "reduced": pa.bool_(),
        "departures": pa.string(),
        "steps": pa.int64(),
        "seconds": pa.float64(),
        "train_seconds": pa.float64(),
        "test_seconds": pa.float64(),
        "memory_bytes": pa.int64(),
        "state_bytes": pa.int64(),
        "model_bytes": pa.int64(),
        "error": pa.string(),
        "data": pa.string(),
        "revisions": pa.string(),
        "code": pa.string(),
        "device": pa.string(),
        "gpu_share": pa.float64(),
        "engine": pa.string(),
        "batch_runs": pa.int64(),
        "hardware": pa.string(),
        "threads": pa.int64(),
        "raycl_version": pa.string(),
        "python_version": pa.string(),
        "torch_version": pa.string(),
        "numpy_version": pa.string(),
        "finished_at": pa.timestamp("us", tz="UTC"),
    }
)
