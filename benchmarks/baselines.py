"""Train the Stable-Baselines3 and SBX baselines, which the extra `bench` installs."""

import gymnasium
import numpy as np
from stable_baselines3.common.noise import NormalActionNoise

ACTION_NOISE_STD = 0.1
DDPG_ROS_WARMUP_STEPS = 500


def train_sb3_td3(task, seed, evaluator):
    """Train Stable-Baselines3's TD3 with RL Zoo's hyperparameters for Pendulum or for MuJoCo."""
    from stable_baselines3 import TD3

    settings = {"learning_starts": 10_000, "learning_rate": 1e-3, "batch_size": 256}
    settings |= {"policy_kwargs": {"net_arch": [400, 300]}}
    if task.environment_id == "Pendulum-v1":
        settings |= {"gamma": 0.98, "buffer_size": 200_000}
    _train_model(TD3, task, seed, evaluator, add_noise=True, **settings)


def train_sbx_td3(task, seed, evaluator):
    """Train SBX's TD3 with its defaults, Gaussian action noise and the warm-up of ddpg_ros."""
    from sbx import TD3

    _train_model(TD3, task, seed, evaluator, add_noise=True, learning_starts=DDPG_ROS_WARMUP_STEPS)


def train_sbx_sac(task, seed, evaluator):
    """Train SBX's SAC with its defaults and the warm-up of ddpg_ros."""
    from sbx import SAC

    _train_model(SAC, task, seed, evaluator, add_noise=False, learning_starts=DDPG_ROS_WARMUP_STEPS)


TRAINING_FUNCTIONS = {"sb3_td3": train_sb3_td3, "sbx_td3": train_sbx_td3, "sbx_sac": train_sbx_sac}


def _train_model(model_class, task, seed, evaluator, add_noise, **settings):
    environment = gymnasium.make(task.environment_id)
    if add_noise:
        mean = np.zeros(environment.action_space.shape)
        settings["action_noise"] = NormalActionNoise(mean, np.full_like(mean, ACTION_NOISE_STD))
    model = model_class("MlpPolicy", environment, seed=seed, device="cpu", **settings)

    def compute_actions(observations):
        return model.predict(observations, deterministic=True)[0]

    def on_step(*_):
        if model.num_timesteps >= model.learning_starts:
            evaluator.evaluate_policy_if_due(model.num_timesteps, lambda: compute_actions)
        return not evaluator.is_finished

    model.learn(10**9, callback=on_step)
