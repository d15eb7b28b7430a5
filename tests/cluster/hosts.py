"""Several hosts on one machine, with a network between them that a test can break.

Each has its own name, address, processes, /proc, /dev/shm, /run and local disk (a tmpfs). The rest
of the file system is shared. They have no route to anything but each other.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

from machine import CLEAN_ENVIRONMENT, Machine, require_root

HERE = Path(__file__).resolve().parent
REMOTE_SHELL = HERE / "remote_shell.py"


class Hosts:
    local_disk = Path("/run/disk")
    environment = {
        "OMPI_MCA_plm_rsh_agent": str(REMOTE_SHELL),
        "OMPI_MCA_orte_tmpdir_base": "/dev/shm",
        # Every host believes that it has the machine's cores to itself.
        "OMPI_MCA_hwloc_base_binding_policy": "none",
        "OMPI_MCA_mpi_yield_when_idle": "1",
        "OMPI_ALLOW_RUN_AS_ROOT": "1",
        "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    }

    def __init__(self, names):
        self.names = list(names)
        self._machines = {}
        self._servers = {}

    def __enter__(self):
        require_root()
        self._switch = subprocess.Popen(
            ["unshare", "--net", sys.executable, "-B", HERE / "switch.py"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        try:
            for name in self.names:
                self.power_on(name)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        # The switch goes first, so that no host complains of another's end.
        self._switch.communicate()
        while self._machines:
            self._machines.popitem()[1].kill()

    def address_of(self, name):
        return f"10.77.0.{self.names.index(name) + 1}"

    def disk_of(self, name):
        """The test's view of a host's local disk, until it loses power. Do not resolve() it."""
        return self._machine(name).path(self.local_disk)

    def start(self, name, argv, cwd=None, env=None, **options):
        """Takes Popen's options. `env` is the whole environment: ours and `environment` if None."""
        env = os.environ | self.environment if env is None else env
        return self._machine(name).start(argv, os.path.abspath(cwd or "."), env, **options)

    def run(self, name, argv, input=None, timeout=60, **options):
        """As subprocess.run with text output captured."""
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        with self.start(name, argv, text=True, **pipes | options) as child:
            try:
                output, errors = child.communicate(input, timeout)
            finally:
                child.kill()
        return subprocess.CompletedProcess(argv, child.returncode, output, errors)

    def processes(self, name):
        """The (pid, name) of all that runs on a host, without the rig's own processes."""
        if name in self.names and name not in self._machines:
            return []
        return [p for p in self._machine(name).processes() if p.pid != self._servers[name]]

    def power_on(self, name):
        if name in self._machines:
            raise RuntimeError(f"host {name} is on already")
        mac = self._mac_of(name)
        table = "".join(f"{self.address_of(host)} {host}\n" for host in self.names)
        machine = self._machines[name] = Machine(name, "127.0.0.1 localhost\n" + table)
        self._order("plug", mac, machine.pid)
        link = f"address {bytes.fromhex(mac).hex(':')} mtu 9000 txqueuelen 10000"
        script = f"""
            ip link set eth0 addrgenmode none
            ip link set eth0 {link} up
            ip address add {self.address_of(name)}/24 dev eth0
            exec "$@"
        """
        server = machine.start(
            ["sh", "-ec", script, "sh", sys.executable, REMOTE_SHELL, "--serve"],
            env=CLEAN_ENVIRONMENT,
            stdout=subprocess.PIPE,
        )
        self._servers[name] = server.pid
        with server.stdout as output:
            if not output.readline():
                raise RuntimeError(f"host {name} did not come up, for the reason above")

    def power_off(self, name):
        """The others get no FIN or RST. Its processes and its disk are gone on return."""
        machine = self._machine(name)
        self.cut_off(name)
        self._order("unplug", self._mac_of(name))
        del self._machines[name]
        machine.kill()

    def cut_off(self, name):
        self._order("cut_off", self._mac_of(name))

    def reconnect(self, name):
        self._order("reconnect", self._mac_of(name))

    def degrade(self, loss=0, delay=0):
        """Drops this share of all frames and holds the rest `delay` seconds. No arguments heal."""
        self._order("degrade", float(loss), float(delay))

    def _machine(self, name):
        if name not in self._machines:
            raise RuntimeError(f"host {name} is not on; these are: {list(self._machines)}")
        return self._machines[name]

    def _mac_of(self, name):
        return f"0200000000{self.names.index(name) + 1:02x}"

    def _order(self, *order):
        print(json.dumps(order), file=self._switch.stdin, flush=True)
        if not self._switch.stdout.readline():
            raise RuntimeError(f"the switch died at {order}, for the reason above")
