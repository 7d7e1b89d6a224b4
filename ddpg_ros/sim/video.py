"""Video output."""

from pathlib import Path
from typing import Any

from ddpg_ros.errors import InputError

NO_DISPLAY_HINT = "without a display, MuJoCo needs MUJOCO_GL=egl"


def open_video(path: Path, frame_rate_hz: float) -> Any:
    """Open a video writer: a context manager with `append_data(frame)`.

    Raises:
        InputError: `path` is not writable, or no encoder for its format is installed.
    """
    gif_options = {"duration": 1000 / frame_rate_hz, "loop": 0}
    options: dict[str, Any] = gif_options if path.suffix == ".gif" else {"fps": frame_rate_hz}
    try:
        import imageio

        return imageio.get_writer(path, mode="I", **options)
    except (OSError, ValueError, ImportError) as error:
        raise InputError(f"cannot write a video to {path}: {error}") from None
