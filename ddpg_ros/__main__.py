"""Entry point of `python -m ddpg_ros`, which is equivalent to `ddpg-ros`."""

import sys

from ddpg_ros.cli.main import main

sys.exit(main())
