"""Nodes that serve a simulator on the topics of a robot."""
