"""The physics of an MJCF model."""

from typing import Any

import mujoco
import numpy as np

from ddpg_ros.errors import InputError, RunError, describe_exception, prefix_errors, suggest_name
from ddpg_ros.task.schema.sim import MujocoSim
from ddpg_ros.task.user_functions import WORLD_RESET_PARAMETERS, load_function

_DIVERGENCE_WARNINGS = [
    int(getattr(mujoco.mjtWarning, f"mjWARN_BADQ{quantity}")) for quantity in ("POS", "VEL", "ACC")
]


class World:
    """A MuJoCo model and its state. `rng` is passed to `sim.on_reset`."""

    def __init__(self, sim: MujocoSim, rng: np.random.Generator) -> None:
        try:
            self.model = model = mujoco.MjModel.from_xml_path(str(sim.mujoco))
        except ValueError as error:
            raise InputError(f"sim.mujoco: {sim.mujoco}: {error}") from None
        self.data = mujoco.MjData(model)
        self.has_contact = False
        """Whether a contact that involves no plane has occurred. The contact sensor clears it."""
        self._rng = rng
        self._is_plane = model.geom_type == mujoco.mjtGeom.mjGEOM_PLANE
        with prefix_errors("sim.on_reset"):
            self._on_reset = sim.on_reset and load_function(sim.on_reset, WORLD_RESET_PARAMETERS)

    def list_names(self, object_type: str) -> list[str]:
        """List the name of each `body`, `site`, `joint` or `actuator`, indexed by id."""
        count_attribute = {"joint": "njnt", "actuator": "nu"}.get(object_type, f"n{object_type}")
        return [
            getattr(self.model, object_type)(index).name
            for index in range(getattr(self.model, count_attribute))
        ]

    def get_id(self, object_type: str, name: str) -> int:
        """Return the id of the named object, or raise InputError."""
        names = self.list_names(object_type)
        if name not in names:
            suggestion = (
                suggest_name(name, filter(None, names))
                if any(names)
                else f"it has no named {object_type}"
            )
            raise InputError(f"the model has no {object_type} '{name}'; {suggestion}")
        return names.index(name)

    def reset(self) -> None:
        """Reset to the first keyframe or the model's default pose, then call `sim.on_reset`."""
        model, data = self.model, self.data
        mujoco.mj_resetData(model, data)
        if model.nkey:
            mujoco.mj_resetDataKeyframe(model, data, 0)
        if self._on_reset:
            try:
                self._on_reset(model, data, self._rng)
            except Exception as error:
                raise RunError(
                    f"the sim.on_reset function raised {describe_exception(error)}"
                ) from error
        mujoco.mj_forward(model, data)
        self.has_contact = False

    def step_physics(self, step_count: int) -> None:
        """Advance by `step_count` timesteps. Raises RunError if the state diverges."""
        model, data = self.model, self.data
        for _ in range(step_count):
            mujoco.mj_step(model, data)
            if data.ncon and not self.has_contact:
                self.has_contact = not self._is_plane[data.contact.geom].any(axis=1).all()
        # MuJoCo resets a diverged state automatically, which must not be reported as motion.
        if data.warning.number[_DIVERGENCE_WARNINGS].any():
            raise RunError(
                "the simulation became unstable: qpos, qvel or qacc diverged; "
                f"check the model's gains and timestep = {model.opt.timestep:g}"
            )

    def update_derived_state(self) -> None:
        """Recompute poses and accelerations, which `mj_step` leaves at their pre-step values."""
        mujoco.mj_forward(self.model, self.data)

    def compute_local_velocity(self, object_type: Any, index: int) -> tuple[Any, Any]:
        """Return the angular (rad/s) and linear (m/s) velocity in the object's frame, each (3,)."""
        velocity = np.empty(6)
        mujoco.mj_objectVelocity(self.model, self.data, object_type, index, velocity, 1)
        return velocity[:3], velocity[3:]
