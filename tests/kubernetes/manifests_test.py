#!/usr/bin/env python3
"""Gives deploy/kubernetes to a real API server and Job controller.

MPIJOB_CRD names the MPI operator's kubeflow.org_mpijobs.yaml. Without it, only the pod templates of
the MPIJob are validated.
"""

import os
import re
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

from control_plane import ControlPlane, Refused

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
SERVERS = ROOT / ".deps/kubernetes"
JOB_CLAIM, JOB = (ROOT / "deploy/kubernetes/job.yaml").read_text().split("\n---\n")
MPI_CLAIM, MPIJOB = (ROOT / "deploy/kubernetes/mpijob.yaml").read_text().split("\n---\n")
REAL_CRD = os.environ.get("MPIJOB_CRD")
# Takes any MPIJob, so that the server reads the YAML for us.
OPEN_CRD = """
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: mpijobs.kubeflow.org}
spec:
  group: kubeflow.org
  scope: Namespaced
  names: {kind: MPIJob, plural: mpijobs}
  versions:
    - name: v2beta1
      served: true
      storage: true
      schema:
        openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
"""
GROUPS = {"jobs": "apis/batch/v1", "mpijobs": "apis/kubeflow.org/v2beta1"}

plane = None


def path_of(kind, namespace):
    return f"/{GROUPS.get(kind, 'api/v1')}/namespaces/{namespace}/{kind}"


def validate(kind, body, level="privileged"):
    return plane.call("POST", path_of(kind, level) + "?fieldValidation=Strict&dryRun=All", body)


def make_namespace(name, level):
    labels = {"pod-security.kubernetes.io/enforce": level}
    plane.call("POST", "/api/v1/namespaces", {"metadata": {"name": name, "labels": labels}})
    plane.call("POST", path_of("serviceaccounts", name), {"metadata": {"name": "default"}})


def setUpModule():
    global plane
    folder = unittest.enterModuleContext(tempfile.TemporaryDirectory(prefix="reprise-kubernetes-"))
    plane = ControlPlane(SERVERS / "bin", Path(folder))
    unittest.addModuleCleanup(plane.stop)
    plane.start()
    for level in ("privileged", "baseline"):
        make_namespace(level, level)
    crd = Path(REAL_CRD).read_text() if REAL_CRD else OPEN_CRD
    plane.call("POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", crd)
    mpijobs = path_of("mpijobs", "privileged")
    plane.wait_for("the MPIJob type", lambda: plane.request("GET", mpijobs)[0] == 200)


def pods(mpijob=MPIJOB):
    templates = {"job": validate("jobs", JOB)["spec"]["template"]}
    for role, replica in validate("mpijobs", mpijob)["spec"]["mpiReplicaSpecs"].items():
        replica["template"]["spec"]["restartPolicy"] = replica["restartPolicy"]
        templates[role.lower()] = replica["template"]
    return {
        name: {"metadata": {"name": name}, "spec": template["spec"]}
        for name, template in templates.items()
    }


class Manifests(unittest.TestCase):
    def test_the_claims_are_valid(self):
        for claim, users in ((JOB_CLAIM, ["job"]), (MPI_CLAIM, ["launcher", "worker"])):
            name = validate("persistentvolumeclaims", claim)["metadata"]["name"]
            for user in users:
                volume = pods()[user]["spec"]["volumes"][0]
                self.assertEqual(volume["persistentVolumeClaim"]["claimName"], name)

    def test_each_pod_is_admitted_with_a_user_namespace(self):
        for name, pod in pods().items():
            with self.subTest(name):
                self.assertIs(validate("pods", pod)["spec"]["hostUsers"], False)

    def test_only_the_launcher_meets_the_baseline_level(self):
        validate("pods", pods()["launcher"], "baseline")
        for name in ("job", "worker"):
            with self.assertRaisesRegex(Refused, "PodSecurity.*AppArmor.*SYS_ADMIN.*seccomp"):
                validate("pods", pods()[name], "baseline")

    def test_reprise_is_told_the_grace_period(self):
        specs = {name: pod["spec"] for name, pod in pods().items()}
        for name, starter in (("job", "job"), ("launcher", "launcher"), ("worker", "launcher")):
            command = " ".join(specs[starter]["containers"][0]["command"])
            told = int(re.search(r"--grace (\d+)s ", command)[1])
            self.assertEqual(specs[name]["terminationGracePeriodSeconds"], told)

    def test_a_broken_job_is_refused(self):
        for old, new, complaint in (
            ("terminationGracePeriodSeconds", "gracePeriod", "unknown field.*gracePeriod"),
            ("restartPolicy: Never", "restartPolicy: OnFailure", "restartPolicy"),
            ("values: [75]", "values: [0]", "must not be 0"),
        ):
            with self.subTest(new), self.assertRaisesRegex(Refused, complaint):
                validate("jobs", JOB.replace(old, new))

    def test_a_broken_worker_is_refused(self):
        for old, new, complaint in (
            ("preStop", "beforeStop", "unknown field.*beforeStop"),
            ("status.podIP", "status.address", "fieldPath"),
        ):
            with self.subTest(new), self.assertRaisesRegex(Refused, complaint):
                validate("pods", pods(MPIJOB.replace(old, new))["worker"])

    @unittest.skipUnless(REAL_CRD, "MPIJOB_CRD is not set")
    def test_a_broken_mpijob_is_refused(self):
        with self.assertRaisesRegex(Refused, "unknown field.*podFailurePolicy"):
            validate("mpijobs", MPIJOB.replace("backoffLimit: 3", "podFailurePolicy: {}"))


class FailurePolicy(unittest.TestCase):
    """The test reports each pod's end, as a node would."""

    def fail_pods(self, namespace, exit_code, times, conditions=()):
        """Returns the Job's status once it has failed, or has replaced that many pods."""
        make_namespace(namespace, "privileged")
        plane.call("POST", path_of("jobs", namespace), JOB)
        pods_path = path_of("pods", namespace)
        # So long ago that the controller's back-off is over.
        end = {"exitCode": exit_code, "finishedAt": "2020-01-01T00:00:00Z"}
        failed = {
            "phase": "Failed",
            "conditions": [{"type": name, "status": "True"} for name in conditions],
            "containerStatuses": [{"name": "train", "state": {"terminated": end}}],
        }

        def job_status():
            return plane.call("GET", path_of("jobs", namespace) + "/train")["status"]

        def next_step():
            waiting = plane.call("GET", pods_path + "?fieldSelector=status.phase=Pending")["items"]
            if waiting:
                return waiting[0]["metadata"]["name"]
            return any(each["type"] == "Failed" for each in job_status().get("conditions", []))

        for _ in range(times):
            pod = plane.wait_for("a pod", next_step)
            plane.call("PATCH", f"{pods_path}/{pod}/status", {"status": failed})
        plane.wait_for("a new pod or the Job's failure", next_step)
        return job_status()

    def assert_not_counted(self, status):
        self.assertFalse({"failed", "conditions"} & status.keys(), status)
        self.assertEqual(status["uncountedTerminatedPods"], {})

    def test_75_is_run_again_beyond_the_backoff_limit(self):
        self.assert_not_counted(self.fail_pods("stopped", 75, times=4))

    def test_an_evicted_pod_is_run_again_whatever_its_status(self):
        self.assert_not_counted(self.fail_pods("evicted", 143, 4, ["DisruptionTarget"]))

    def test_other_failures_end_the_job_at_once(self):
        for code in (1, 125):
            status = self.fail_pods(f"status-{code}", code, times=1)
            self.assertEqual(status["conditions"][-1]["reason"], "PodFailurePolicy")

    def test_a_killed_pod_is_run_again_three_times(self):
        status = self.fail_pods("killed", 137, times=4)
        self.assertEqual(status["conditions"][-1]["reason"], "BackoffLimitExceeded")


if __name__ == "__main__":
    fetched = subprocess.run([HERE / "fetch_server.sh", SERVERS]).returncode
    if fetched == 77:
        print("SKIPPED: the Kubernetes manifests were NOT validated", file=sys.stderr)
    if fetched != 0:
        sys.exit(fetched)
    unittest.main(verbosity=2)
