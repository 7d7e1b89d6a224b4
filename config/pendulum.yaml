# Swing a pendulum up and balance it. Spaces, topics and resets are derived from the environment.
sim: {gym: Pendulum-v1}
steps: 4000  # stop after this many transitions; omit to run until Ctrl-C
seed: 0
learner: {algorithm: td3}
