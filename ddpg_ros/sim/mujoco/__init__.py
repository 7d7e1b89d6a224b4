"""An MJCF model as a robot, with sensors and controllers that use ROS messages."""
