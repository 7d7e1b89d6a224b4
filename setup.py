from glob import glob

from setuptools import find_packages, setup

# A community build of ROS 2 Jazzy, for machines with no sourced ROS. Never mix the two.
ROS_WHEELS = [
    "ros-jazzy-rclpy==7.1.6",
    "ros-jazzy-rmw-fastrtps-cpp==8.4.3",
    *(
        f"ros-jazzy-{name}==5.3.6"
        for name in (
            "std-msgs",
            "std-srvs",
            "sensor-msgs",
            "geometry-msgs",
            "nav-msgs",
            "trajectory-msgs",
            "diagnostic-msgs",
        )
    ),
]

setup(
    name="ddpg_ros",
    version="0.1.0",
    description="Learn a robot's controller on its own ROS 2 topics, with the DDPG family and ARS.",
    license="Apache-2.0",
    python_requires=">=3.10",
    packages=find_packages(include=["ddpg_ros", "ddpg_ros.*"]),
    package_data={"ddpg_ros": ["py.typed"]},
    data_files=[
        ("share/ament_index/resource_index/packages", ["resource/ddpg_ros"]),
        ("share/ddpg_ros", ["package.xml"]),
        ("share/ddpg_ros/launch", glob("launch/*.launch.py")),
        ("share/ddpg_ros/config", glob("config/*.*")),
        ("share/ddpg_ros/config/templates", glob("config/templates/*.*")),
        ("share/ddpg_ros/environment", ["resource/commands.dsv"]),
    ],
    install_requires=[
        "gymnasium>=1.0",
        "matplotlib>=3.6",
        "numpy>=1.23",
        "pydantic>=2.7",
        "rich>=13",
        "rosbags>=0.11",
        "ruamel.yaml>=0.18",
        "safetensors>=0.4",
        "tensorboard>=2.14",
        "torch>=2.6",
    ],
    extras_require={
        "ros": ROS_WHEELS,
        "bench": ["sbx-rl>=0.20", "stable-baselines3>=2.6"],
        "mujoco": ["gymnasium[mujoco]", "imageio>=2.28", "mujoco>=3.17"],
        "onnx": ["onnx>=1.14", "onnxruntime>=1.16", "onnxscript>=0.5"],
        "test": ["hypothesis", "pytest", "pytest-xdist"],
    },
    entry_points={
        "console_scripts": [
            "ddpg-ros = ddpg_ros.cli.main:main",
            "ddpg_actor = ddpg_ros.nodes.executables:actor",
            "ddpg_learner = ddpg_ros.nodes.executables:learner",
            "ddpg_guard = ddpg_ros.nodes.executables:guard",
            "ddpg_gym_bridge = ddpg_ros.nodes.executables:gym_bridge",
            "ddpg_mujoco_bridge = ddpg_ros.nodes.executables:mujoco_bridge",
        ]
    },
    zip_safe=False,
)
