import time

import pytest
from rcl_interfaces.srv import ListParameters
from std_srvs.srv import Trigger


@pytest.mark.parametrize("node, command", [("learner", "roll-back"), ("actor", "clear-estop")])
def test_non_idempotent_request_is_sent_once_when_response_is_delayed(
    processes, graph, node, command
):
    requests = []

    def handle_request_with_initial_delay(_, response):
        time.sleep(0 if requests else 1.5)
        requests.append(command)
        response.success = True
        return response

    list_service = f"ddpg_{node}/list_parameters"
    graph.node.create_service(ListParameters, list_service, lambda _, response: response)
    graph.node.create_service(
        Trigger, f"ddpg_{node}/{command.replace('-', '_')}", handle_request_with_initial_delay
    )
    child = processes.start_process("ddpg-ros", command, "--namespace", processes.namespace)
    graph.wait_until(lambda: child.poll() is not None)
    assert (child.returncode, requests) == (0, [command])
