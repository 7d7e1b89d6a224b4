"""A simulated robot: receives commands, and emits sensor messages with latency and loss."""

import heapq
from collections.abc import Container
from itertools import count
from typing import Any

import numpy as np

from ddpg_ros.errors import InputError, prefix_errors
from ddpg_ros.messages.types import import_message_type
from ddpg_ros.messages.values import set_time
from ddpg_ros.sim.mujoco.controllers import create_controllers
from ddpg_ros.sim.mujoco.sensors import Sensor, create_sensors
from ddpg_ros.sim.mujoco.world import World
from ddpg_ros.task.schema.task import Task

RESET_SERVICE = "reset"
_MAX_TICK_S = 0.01


class SimulatedRobot:
    """The sensors and controllers of a MuJoCo task. `seed` seeds resets, jitter and dropout."""

    def __init__(self, task: Task, seed: int) -> None:
        self.sim = sim = task.mujoco_sim
        world_rng, self._rng = map(np.random.default_rng, ([seed, 3], [seed, 4]))
        self.world = world = World(sim, world_rng)
        self.sensors = create_sensors(world, task, sim)
        self._controllers = create_controllers(world, task, sim)
        with prefix_errors("sim.markers"):
            self._markers = {name: _get_mocap_id(world, name) for name in sim.markers}
        self.input_types = dict.fromkeys(
            self._markers, import_message_type("geometry_msgs/msg/Point")
        )
        """The message type of each command and marker topic."""
        self.input_types |= {controller.topic: controller.type for controller in self._controllers}
        self.has_received_command = False

        max_rate_hz = max(task.control.rate_hz or 0, *(sensor.rate_hz for sensor in self.sensors))
        timestep = world.model.opt.timestep
        self._steps_per_tick = max(1, int(min(_MAX_TICK_S, 1 / max_rate_hz) / timestep + 1e-6))
        self.tick_ns = round(1e9 * timestep * self._steps_per_tick)
        self.now_ns = 0
        """The simulated time, which a reset does not change."""
        self._next_sample_ns = {sensor.topic: 0 for sensor in self.sensors}
        self._release_ns = dict(self._next_sample_ns)
        self._in_flight: list[tuple[int, int, str, Any]] = []
        self._sequence_numbers = count()
        world.reset()

    def receive_message(self, topic: str, message: Any) -> None:
        """Apply a command or marker message. Raises InputError if a controller rejects it."""
        if topic in self._markers:
            self.world.data.mocap_pos[self._markers[topic]] = message.x, message.y, message.z
        for controller in self._controllers:
            if controller.topic == topic:
                controller.receive_command(message, self.now_ns)
                self.has_received_command = True

    def advance_tick(self, subscribed_topics: Container[str]) -> list[tuple[str, Any]]:
        """Advance by `tick_ns`, and return each (topic, message) that is delivered by then.

        Only the sensors of `subscribed_topics` are sampled.
        """
        for controller in self._controllers:
            controller.enforce_timeout(self.now_ns)
        self.world.step_physics(self._steps_per_tick)
        self.now_ns += self.tick_ns
        due_sensors = [
            sensor for sensor in self.sensors if self._next_sample_ns[sensor.topic] <= self.now_ns
        ]
        if due_sensors:
            self.world.update_derived_state()
        for sensor in due_sensors:
            self._next_sample_ns[sensor.topic] += round(1e9 / sensor.rate_hz)
            if sensor.topic in subscribed_topics:
                self._sample_sensor(sensor)
        messages = []
        while self._in_flight and self._in_flight[0][0] <= self.now_ns:
            messages.append(heapq.heappop(self._in_flight)[2:])
        return messages

    def _sample_sensor(self, sensor: Sensor) -> None:
        sim, message = self.sim, sensor.type()
        sensor.fill_message(message)
        if header := getattr(message, "header", None):
            set_time(header.stamp, self.now_ns)
        if self._rng.random() < sim.dropout:
            return
        delay_ns = round(1e9 * (sim.delay_s + self._rng.uniform(0, sim.jitter_s)))
        # Jitter must not reorder the messages of one topic.
        release_ns = max(self._release_ns[sensor.topic], self.now_ns + delay_ns)
        self._release_ns[sensor.topic] = release_ns
        heapq.heappush(
            self._in_flight, (release_ns, next(self._sequence_numbers), sensor.topic, message)
        )


def _get_mocap_id(world: World, body: str) -> int:
    if (mocap_id := int(world.model.body_mocapid[world.get_id("body", body)])) < 0:
        raise InputError(f"the body '{body}' needs mocap=\"true\"")
    return mocap_id
