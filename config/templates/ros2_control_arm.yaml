# A ros2_control arm moves its tip to goals. A template: it has NOT been run against Gazebo.
#
# Written for the two-joint RRBot of ros2_control_demos, on ROS 2 Jazzy:
#   ros2 launch ros2_control_demo_example_9 rrbot_gazebo.launch.py
#
# For your arm, change the joints, the bounds and `compute_tip_position`. For a real arm, also
# remove `sim` and configure an e-stop or a deadman.
sim: external
control: {rate_hz: 10}

observations:
  arm:
    topic: /joint_states
    type: sensor_msgs/msg/JointState
    joints: [joint1, joint2]
    fields: [position, velocity]
  goal: {topic: goal, type: geometry_msgs/msg/Point, fields: [x, z], policy: false}
features:
  to_goal: {function: ros2_control_arm.py:to_goal, size: 2}

action:
  topic: /forward_position_controller/commands
  type: std_msgs/msg/Float64MultiArray
  fields: [data]
  # For a trajectory controller, replace `topic`, `type` and `fields` with:
  # topic: /joint_trajectory_controller/joint_trajectory
  # type: trajectory_msgs/msg/JointTrajectory
  joints: [joint1, joint2]  # in the order of the controller's own `joints`
  low: [-1.2, 0.1]
  high: [1.2, 2.2]
  max_change: [0.1, 0.1]
  max_rate: [1, 1]
  stop: hold

reward: {function: ros2_control_arm.py:reward}
episode:
  max_steps: 50
  reset: {function: ros2_control_arm.py:reset}

safety:
  limits:
    arm: {low: [-1.3, -0.1], high: [1.3, 2.3], penalty: 10}

learner: {discount: 0.8, updates_per_step: 8}
