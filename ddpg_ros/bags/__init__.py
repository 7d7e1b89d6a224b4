"""rosbag2 recordings as transitions."""
