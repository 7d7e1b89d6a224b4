"""Short-lived nodes that the command line runs against the ROS graph."""
