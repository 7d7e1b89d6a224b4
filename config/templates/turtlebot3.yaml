# A TurtleBot 3 Burger drives to goals in Gazebo. A template: it has NOT been run against Gazebo.
#
# Written for ROS 2 Jazzy. Start the simulator, and a bridge for its teleport service:
#   TURTLEBOT3_MODEL=burger ros2 launch turtlebot3_gazebo turtlebot3_world.launch.py
#   ros2 run ros_gz_bridge parameter_bridge /world/default/set_pose@ros_gz_interfaces/srv/SetEntityPose
#
# For the real robot, remove `sim`, configure an e-stop or a deadman, and remove the reset's teleport.
# Its base has no command timeout, and keeps its last velocity when the link drops. So run actor and
# guard on the robot itself (role:=robot), and only the learner on a workstation (role:=learner).
sim: external
control: {on_message: scan, rate_hz: 5}

observations:
  scan: {topic: /scan, type: sensor_msgs/msg/LaserScan, bins: 24, max_age_s: 0.7, policy: false}
  pose:
    topic: /odom
    type: nav_msgs/msg/Odometry
    fields: [pose.pose.position.x, pose.pose.position.y, pose.pose.orientation.z, pose.pose.orientation.w]
    policy: false
  goal: {topic: goal, type: geometry_msgs/msg/Point, fields: [x, y], policy: false}
features:
  nearness: {function: turtlebot3.py:nearness, size: 12}
  to_goal: {function: turtlebot3.py:to_goal, size: 3}

action:
  topic: /cmd_vel
  type: geometry_msgs/msg/TwistStamped  # Humble's takes Twist, with linear.x and angular.z
  fields: [twist.linear.x, twist.angular.z]
  low: [0, -1.5]
  high: [0.22, 1.5]
  max_rate: [1, 6]

reward: {function: turtlebot3.py:reward}
episode:
  max_steps: 200
  terminated: {function: turtlebot3.py:arrived}
  reset: {function: turtlebot3.py:reset}

safety:
  limits:
    scan: {low: 0.16, penalty: 5}

learner: {discount: 0.97, updates_per_step: 8}
