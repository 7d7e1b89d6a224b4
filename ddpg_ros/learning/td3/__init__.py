"""TD3, with DDPG and Bi-Res-DDPG as presets."""
