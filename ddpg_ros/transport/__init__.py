"""The protocol between actors and the learner, without rclpy."""
