# A differential-drive robot learns to reach goals among obstacles, by lidar. Needs the extra `mujoco`.
sim:
  mujoco: rover.xml
  speed: 5
  delay_s: 0.02
  sensor_rate_hz: 25
  drive: {left: left, right: right, wheel_radius: 0.05, wheel_separation: 0.24}
  tracked: [goal]
  on_reset: rover.py:scatter
steps: 8000  # under thirty minutes of robot time, resets included
control: {rate_hz: 5}

observations:
  scan: {topic: scan, type: sensor_msgs/msg/LaserScan, bins: 24, policy: false}
  speed:
    topic: odom
    type: nav_msgs/msg/Odometry
    fields: [twist.twist.linear.x, twist.twist.angular.z]
  pose:
    topic: odom
    type: nav_msgs/msg/Odometry
    fields: [pose.pose.position.x, pose.pose.position.y, pose.pose.orientation.z, pose.pose.orientation.w]
    policy: false
  goal:
    topic: goal
    type: geometry_msgs/msg/PoseStamped
    fields: [pose.position.x, pose.position.y]
    policy: false
  contact: {topic: contact, type: std_msgs/msg/Bool, fields: [data], policy: false}
features:
  nearness: {function: rover.py:nearness, size: 12}
  to_goal: {function: rover.py:to_goal, size: 3}

action:
  topic: cmd_vel
  type: geometry_msgs/msg/TwistStamped
  fields: [twist.linear.x, twist.angular.z]
  low: [0, -2]
  high: [0.5, 2]
  max_rate: [2, 10]

reward: {function: rover.py:reward}
episode:
  max_steps: 125
  terminated: {function: rover.py:arrived}
  success: rover.py:arrived
  reset: {service: reset, type: std_srvs/srv/Trigger}

safety:
  limits:
    scan: {low: 0.2, penalty: 5}
    contact: {high: 0, penalty: 5}
  hang_timeout_s: 2  # a long watchdog timeout tolerates CPU load in simulation

learner: {discount: 0.95, updates_per_step: 4}
