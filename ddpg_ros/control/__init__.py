"""The actor's control logic, without rclpy: observations, actions, limits and episodes."""
