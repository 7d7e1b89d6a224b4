"""Plans, starts and supervises the nodes, without rclpy."""
