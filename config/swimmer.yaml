# A linear policy learns to swim by Augmented Random Search. Needs the extra `mujoco`.
sim: {gym: Swimmer-v5}
steps: 1000000  # 1,000 episodes
learner:
  algorithm: ars
  ars: {step_size: 0.02, deviation: 0.01, directions: 1}
