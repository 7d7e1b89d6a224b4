"""Virtual hosts in private Linux namespaces, with no route to any other network."""

import json
import shutil
import subprocess

import pytest


class Host:
    """A set of Linux namespaces that exist until `close` ends the process that holds them."""

    def __init__(self, *namespace_flags, parent_host=None):
        if not all(map(shutil.which, ["unshare", "nsenter"])):
            pytest.skip("unshare and nsenter are not installed")
        unshare_command = (
            [*parent_host.prefix, "unshare"] if parent_host else ["unshare", "--map-root-user"]
        )
        self._holder = subprocess.Popen(
            [*unshare_command, *namespace_flags, "sh", "-c", "echo; exec cat"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        if not self._holder.stdout.readline():
            pytest.skip("this user is not permitted to create namespaces")
        self.pid = self._holder.pid
        self.prefix = [
            "nsenter",
            f"--target={self.pid}",
            "--user",
            "--preserve-credentials",
            *namespace_flags,
        ]

    def run_command(self, *command, text=None):
        """Run `command` in the namespaces with `text` as stdin, and return its stdout."""
        arguments = [*self.prefix, *map(str, command)]
        return subprocess.run(
            arguments, input=text, text=True, check=True, stdout=subprocess.PIPE
        ).stdout

    def close(self):
        self._holder.communicate()


class VirtualLink:
    """Two hosts, `robot` and `workstation`, connected by a veth pair with an MTU of 1500."""

    def __init__(self, only_udp=True):
        if not all(map(shutil.which, ["ip", "nft"])):
            pytest.skip("iproute2 and nftables are not installed")
        self.robot = Host("--net")
        self.workstation = Host("--net", parent_host=self.robot)
        self._hosts = self.robot, self.workstation
        peer = "peer", "name", "veth0", "netns", self.workstation.pid
        self.robot.run_command("ip", "link", "add", "veth0", "type", "veth", *peer)
        for host_number, host in enumerate(self._hosts, 1):
            setup = f"addr add 10.77.0.{host_number}/24 dev veth0\nlink set veth0 mtu 1500 up\n"
            host.run_command(
                "ip",
                "-batch",
                "-",
                text=f"{setup}link set lo up\nroute add 224.0.0.0/4 dev veth0\n",
            )
            host.prefix += ["env", "ROS_AUTOMATIC_DISCOVERY_RANGE=SUBNET", "ROS_LOCALHOST_ONLY=0"]
            host.prefix += ["FASTDDS_BUILTIN_TRANSPORTS=UDPv4"] * only_udp

    def set_packet_loss(self, percent, on_loopback=False):
        """Drop `percent` of the packets in each direction, before IP fragment reassembly.

        This resets the packet counters.
        """
        drop_condition = f"numgen random mod 100 < {percent}" if percent < 100 else ""
        interfaces = '{ "veth0", "lo" }' if on_loopback else "veth0"
        rules = f"""flush ruleset
            table ip packet_loss {{ chain in {{
                type filter hook prerouting priority -450;
                iifname {interfaces} {drop_condition} counter drop
                iifname {interfaces} counter
            }}; }}"""
        for host in self._hosts:
            host.run_command("nft", "-f", "-", text=rules)

    def count_packets(self):
        """Return the dropped and the delivered packet count, summed over both hosts."""
        counts = []
        for host in self._hosts:
            items = json.loads(host.run_command("nft", "--json", "list", "ruleset"))["nftables"]
            expressions = [
                expression for item in items for expression in item.get("rule", {}).get("expr", [])
            ]
            counts.append(
                [
                    expression["counter"]["packets"]
                    for expression in expressions
                    if "counter" in expression
                ]
            )
        return tuple(map(sum, zip(*counts, strict=True)))

    def close(self):
        self.workstation.close()
        self.robot.close()
