"""ROS utilities that several nodes use."""
