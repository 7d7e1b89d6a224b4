"""The MuJoCo viewer window and video recording."""

import math
import os
import threading
import time
from contextlib import ExitStack
from typing import Any

import mujoco

from ddpg_ros.errors import InputError, RunError, describe_exception
from ddpg_ros.sim.mujoco.robot import SimulatedRobot
from ddpg_ros.sim.video import NO_DISPLAY_HINT, open_video

FRAME_RATE_HZ = 20
_VIDEO_HEIGHT, _VIDEO_WIDTH = 368, 480
_VIEWER_PERIOD_S = 1 / 30
_VIEWER_JOIN_TIMEOUT_S = 5.0


class VideoRecorder:
    """Records the robot to `video`, starting at its first command."""

    def __init__(self, robot: SimulatedRobot, video: Any) -> None:
        self.frame_count = 0
        self._robot = robot
        self._video = video
        self._next_frame_ns = 0
        try:
            self._renderer = mujoco.Renderer(robot.world.model, _VIDEO_HEIGHT, _VIDEO_WIDTH)
        except Exception as error:
            raise RunError(
                f"cannot render; {NO_DISPLAY_HINT}: {describe_exception(error)}"
            ) from error

    def capture_frame(self) -> None:
        """Append a frame if one is due. Call after each simulation tick."""
        robot = self._robot
        if robot.has_received_command and robot.now_ns >= self._next_frame_ns:
            self._next_frame_ns = robot.now_ns + 10**9 // FRAME_RATE_HZ
            self._renderer.update_scene(robot.world.data, 0 if robot.world.model.ncam else -1)
            self._video.append_data(self._renderer.render())
            self.frame_count += 1

    def close(self) -> None:
        """Release the renderer."""
        self._renderer.close()


class Display(ExitStack):
    """The viewer and the video that `sim.viewer` and `sim.video` request."""

    def __init__(self, robot: SimulatedRobot) -> None:
        super().__init__()
        self._robot = robot
        self._viewer: Any = None
        self._last_sync_s = -math.inf
        self._recorder: VideoRecorder | None = None
        if robot.sim.video:
            self._video = self.enter_context(open_video(robot.sim.video, FRAME_RATE_HZ))
            self._recorder = VideoRecorder(robot, self._video)
            self.callback(self._recorder.close)
        if robot.sim.viewer:
            self._open_viewer()

    def update_display(self) -> None:
        """Refresh the viewer and record a frame if due. Call after each simulation tick."""
        if self._viewer and time.monotonic() - self._last_sync_s > _VIEWER_PERIOD_S:
            self._last_sync_s = time.monotonic()
            self._viewer.sync()
        if self._recorder:
            self._recorder.capture_frame()
            if self._recorder.frame_count >= self._robot.sim.video_s * FRAME_RATE_HZ:
                self._recorder = None
                self._video.close()

    def _open_viewer(self) -> None:
        if not (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")):
            raise InputError(
                "sim.viewer: neither DISPLAY nor WAYLAND_DISPLAY is set; use sim.video instead"
            )
        from mujoco.viewer import launch_passive

        world, existing_threads = self._robot.world, set(threading.enumerate())
        viewer = launch_passive(world.model, world.data, show_left_ui=False, show_right_ui=False)
        # GLFW crashes if Python exits while the viewer's thread is still rendering.
        for thread in set(threading.enumerate()) - existing_threads:
            self.callback(thread.join, _VIEWER_JOIN_TIMEOUT_S)
        self._viewer = self.enter_context(viewer)
