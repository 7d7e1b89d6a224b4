# Drive an underpowered car up a hill. Temporally correlated noise builds the necessary momentum.
sim: {gym: MountainCarContinuous-v0}
steps: 15000
exploration: {kind: ou, noise: 0.5}
