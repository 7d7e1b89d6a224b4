# A three-joint arm learns to move its tip to a goal position. Needs the extra `mujoco`.
sim: {mujoco: arm.xml, speed: 5, delay_s: 0.02, markers: [goal]}
steps: 5000  # under ten minutes of robot time, resets included
control: {rate_hz: 10}

observations:
  arm:
    topic: joint_states
    type: sensor_msgs/msg/JointState
    joints: [turn, shoulder, elbow]
    fields: [position, velocity]
  goal: {topic: goal, type: geometry_msgs/msg/Point, fields: [x, y, z], policy: false}
features:
  tip: {function: arm.py:tip, size: 3, policy: false}
  to_goal: {function: arm.py:to_goal, size: 6}

action:
  topic: arm_controller/commands
  type: std_msgs/msg/Float64MultiArray
  fields: [data]
  joints: [turn, shoulder, elbow]
  low: [-1.6, -0.2, -2.4]
  high: [1.6, 1.8, -0.1]
  max_change: [0.2, 0.2, 0.2]  # delta actions, relative to the measured position
  stop: hold

reward: {function: arm.py:reward}
episode:
  max_steps: 30
  success: arm.py:reached
  reset: {function: arm.py:reset}

safety:
  limits:
    tip: {low: [null, null, 0.05], penalty: 20}  # above the table
  hang_timeout_s: 2  # a long watchdog timeout tolerates CPU load in simulation

# Reaching has a short horizon. A low discount selects 1-step TD targets, which keep exploration
# noise from biasing the values near the goal.
learner: {discount: 0.7, updates_per_step: 4}
