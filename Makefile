# A sourced ROS requires the system Python that it was built for, so override pyenv.
PYTHON ?= $(if $(ROS_DISTRO),PYENV_VERSION=system python3,python$(file <.python-version))
SEED ?= 0
FORM ?= quick
BIN := .venv/bin

# A sourced ROS and the ROS wheels must not share a virtual environment, so each has its own stamp file.
ROS := $(or $(ROS_DISTRO),wheels)
STAMP := .venv/ready-$(or $(ROS_DISTRO),wheels-$(file <.python-version))
EXTRAS := test,mujoco,onnx
ifeq ($(ROS),wheels)
EXTRAS := $(EXTRAS),ros
endif

.PHONY: setup demo test faults bench gpu-check lint docs

# An editable install has no bytecode, and many containers disable writing it on import.
setup: $(STAMP)
	@$(BIN)/python -m compileall -q ddpg_ros

$(STAMP): setup.py requirements/dev.txt requirements/ros-wheels.txt
	test -f $@ || $(PYTHON) -m venv --clear $(if $(ROS_DISTRO),--system-site-packages) .venv
	touch .venv/COLCON_IGNORE
ifeq ($(ROS),wheels)
	$(BIN)/python -m pip install -q --no-deps --require-hashes -r requirements/ros-wheels.txt
endif
	$(BIN)/python -m pip install -q -r requirements/dev.txt -e ".[$(EXTRAS)]"
	touch $@

demo: setup
	$(BIN)/ddpg-ros up pendulum --set seed=$(SEED)

# Three workers for two cores, since tests spend a fifth of their time waiting for nodes.
test: setup
	$(BIN)/python -m pytest --numprocesses 3 --dist worksteal

faults: setup
	$(BIN)/python -m pytest --full --capture=tee-sys -q test/faults test/storage/test_fuzz.py
	$(BIN)/python benchmarks/scale.py ingest resume memory

bench: setup
	$(BIN)/python -m pip install -q -r requirements/dev.txt -e ".[bench]"
	$(BIN)/python benchmarks/comparison.py $(FORM)
	$(BIN)/python benchmarks/update.py
	$(BIN)/python benchmarks/latency.py idle
	$(BIN)/python benchmarks/latency.py loaded
	$(BIN)/python benchmarks/command_period.py
	$(BIN)/python benchmarks/commands.py

# The CUDA tests skip without a GPU, so check for one first.
gpu-check: setup
	@$(BIN)/python -c 'import sys, torch; torch.cuda.is_available() or sys.exit(\
		f"make gpu-check requires a CUDA device, but torch {torch.__version__} found none")'
	$(BIN)/python -m pytest -m cuda
	$(BIN)/python benchmarks/update.py --device cuda
	$(BIN)/python benchmarks/latency.py idle --device cuda \
		--nodes Echo "Actor, deploying" "Actor, exploring and recording"
	$(BIN)/python benchmarks/commands.py --device cuda

lint: setup
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: setup
	$(BIN)/python -m ddpg_ros.task.reference > docs/task_reference.md
