"""Upper limits on the sizes of tasks, messages and files, far above those of real robots."""

from ddpg_ros.errors import InputError

MAX_TASK_FILE_BYTES = 256_000
MAX_TASK_VALUES = 100_000
MAX_RATE_HZ = 10_000
MAX_STEP_VALUES = 100_000
MAX_NETWORK_PARAMETERS = 16_000_000
MAX_BATCH_SIZE = 65_536
MAX_TRANSITIONS_BYTES = 16_000_000
MAX_WEIGHTS_BYTES = 100_000_000
MAX_ZIP_BYTES = 1_000_000_000
MAX_FILE_BYTES = 4_000_000_000


def check_size(subject: str, size: int, limit: int, unit: str = "bytes") -> None:
    """Raise an InputError that starts with `subject` if `size` exceeds `limit`."""
    if size > limit:
        raise InputError(f"{subject}: {size:,} {unit}, and the limit is {limit:,}")
