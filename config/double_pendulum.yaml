# Balance two poles on a cart. Needs MuJoCo: pip install "gymnasium[mujoco]"
sim: {gym: InvertedDoublePendulum-v5}
steps: 20000
