"""Delivery to real receivers on a test host's loopback."""

import json
import sys
from pathlib import Path

from integration.doc_examples import blocks, example
from integration.health_steps import BRISK, PAGE, PUPPET, say
from integration.rollouts import FAILING_CHECK
from testbed import machine
from testbed.observe import events, eventually, status

SECRET = "s3cr3t-t0ken"
HTTP = "http://127.0.0.1:8080"
MOTO = "http://127.0.0.1:5000"


class Receiver:
    def __init__(self, host, directory):
        self._host = host
        self._log = directory / "requests"
        self._log.touch()

    def serving(self, port=8080, *pem):
        program = Path(__file__).with_name("http_receiver.py")
        return self._host.serve([sys.executable, str(program), str(port), str(self._log), *pem], port=port)

    def requests(self, manner):
        whole_lines = self._log.read_text().split("\n")[:-1]
        return [request for request in map(json.loads, whole_lines) if request["manner"] == manner]

    def accepted(self, manner):
        """Without repeats, which delivery at least once allows."""
        return list({r["body"]["id"]: r["body"] for r in self.requests(manner) if r["status"] == 200}.values())


def webhook(manner, base=HTTP):
    return {"type": "webhook", "url": f"{base}/{manner}/{SECRET}", "headers": {"Authorization": f"Bearer {SECRET}"}}


def ailing(host):
    return {sink["name"]: sink for sink in status(host).get("sinks", [])}


def trial(host):
    run = host.run("mps-health", "test-sinks", "--json", check=False)
    errors = {result["name"]: result["error"] for result in json.loads(run.stdout)}
    assert run.returncode == (2 if any(errors.values()) else 0)
    return errors


def await_events(host, count):
    return eventually(lambda: len(found := events(host)) >= count and found, f"{count} events")


def test_every_sink_gets_every_event_in_order_whatever_the_others_do(host, ansible, tmp_path):
    receiver = Receiver(host, tmp_path)
    sinks = [webhook(manner) for manner in ("hang", "moved", "archived", "picky", "ok", "later")]
    sinks += [
        {"type": "slack", "url": f"{HTTP}/slack/{SECRET}"},
        {"type": "command", "argv": ["tee", "-a", "/srv/got"]},
    ]
    nasty = "<!channel> @here & $(touch /srv/shell) `touch /srv/shell`"
    with receiver.serving():
        ansible.rollout(**BRISK, mps_host_checks=[PUPPET], mps_host_sinks=sinks)
        for step in ((2, "refuse me"), (2, nasty), (1, "better")):
            say(host, *step)
        sent = await_events(host, 4)
        eventually(lambda: receiver.accepted("ok") == sent, "the webhook")
        eventually(lambda: receiver.accepted("picky") == [sent[0], *sent[2:]], "the picky webhook")
        eventually(lambda: list(map(json.loads, dict.fromkeys(host.read("/srv/got").splitlines()))) == sent, "tee")
        eventually(lambda: len(receiver.requests("slack")) >= 4, "Slack")
        wanted = {
            "webhook-1": (4, 0, "no answer within 10s, or the connection was closed"),
            "webhook-2": (4, 0, "HTTP 307"),
            "webhook-3": (4, 0, "HTTP 410"),
            "webhook-4": (0, 1, None),
            "webhook-6": (4, 0, "HTTP 429"),
        }
        eventually(
            lambda: {name: (s["waiting"], s["dropped"], s["error"]) for name, s in ailing(host).items()} == wanted,
            "each sink's standing",
        )
    assert len(receiver.requests("later")) == 1
    assert "sink webhook-4: 0 waiting, 1 dropped (it refused an event for good" in host.run("mps-health status").stdout
    assert not receiver.requests("followed")
    assert receiver.requests("ok")[0]["headers"]["Authorization"] == f"Bearer {SECRET}"
    slack = next(request["body"] for request in receiver.requests("slack") if "channel" in request["body"]["text"])
    assert f"{host.name} is IMPAIRED\nPUPPET: &lt;!channel&gt; @here &amp; $(" in slack["text"]
    assert (slack["mrkdwn"], slack["link_names"]) == (False, False)
    assert not host.exists("/srv/shell")


def test_waiting_events_outlast_a_reboot_and_a_corrected_url(host, ansible, tmp_path):
    receiver = Receiver(host, tmp_path)
    settings = {**BRISK, "mps_host_checks": [PUPPET]}
    ansible.rollout(**settings, mps_host_sinks=[webhook("typo")])
    say(host, 2, "first")
    say(host, 1, "second")
    sent = await_events(host, 3)
    host.reboot()
    eventually(lambda: ailing(host).get("webhook-1", {}).get("error") == "Connection refused", "the error")
    ansible.rollout(**settings, mps_host_sinks=[webhook("ok")])
    with receiver.serving():
        eventually(lambda: receiver.accepted("ok") == sent, "the backlog")
        eventually(lambda: not ailing(host), "a sink that has caught up")


def test_waiting_events_outlast_a_rollout_that_swaps_the_sink_and_goes_back(host, ansible, tmp_path):
    receiver = Receiver(host, tmp_path)
    ansible.rollout(**BRISK, mps_host_sinks=[webhook("ok")])
    sent = await_events(host, 1)
    swapped = {"mps_host_sinks": [{"type": "command", "argv": ["true"]}], "mps_host_checks": FAILING_CHECK}
    assert "configuration is back" in ansible.rollout(succeeds=False, **BRISK, **swapped).output
    with receiver.serving():
        eventually(lambda: receiver.accepted("ok") == sent, "the backlog")


def test_the_manuals_sinks_with_verified_tls(host, ansible, tmp_path):
    receiver = Receiver(host, tmp_path)
    name = "alerts.example.org"
    host.run(f"echo 127.0.0.1 {name} >>/etc/hosts")
    key = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout /srv/key"
    host.run(f"openssl req -x509 {key} -out /srv/site.crt -subj /CN={name} -addext subjectAltName=DNS:{name}")
    (tmp_path / "pem").write_text(host.read("/srv/key") + host.read("/srv/site.crt"))
    untrusted = "its TLS certificate is not trusted, or is for another name"
    # Only root may listen on 443, unless the host says otherwise.
    host.run("sysctl -w net.ipv4.ip_unprivileged_port_start=443")
    with receiver.serving(443, str(tmp_path / "pem")):
        ansible.rollout(**example(PAGE, "Sinks"), vault_alerts_token=SECRET, vault_slack_url="https://127.0.0.1/slack")
        assert trial(host) == {"webhook-1": untrusted, "slack-1": untrusted, "command-1": None}
        host.run("cp /srv/site.crt /usr/local/share/ca-certificates && update-ca-certificates")
        assert trial(host) == {"webhook-1": None, "slack-1": untrusted, "command-1": None}
    [test] = [event for event in receiver.accepted("gpu") if event["detail"].get("test")]
    assert (test["detail-type"], test["detail"]["overallStatus"]) == ("gpushare.mps Test Event", "OK")
    assert len(events(host)) == 1
    eventually(lambda: test["id"] in host.run("journalctl --identifier=gpu-health").stdout, "the command's line")
    refused = host.run("mps-health", "test-sinks", user="nobody", check=False)
    assert (refused.returncode, "sudo" in refused.stderr) == (3, True)


def test_secrets_show_nowhere(host, ansible, tmp_path):
    sinks = [
        webhook("archived"),
        webhook("down", "https://127.0.0.1:9"),
        {"type": "slack", "url": f"https://127.0.0.1:8080/{SECRET}"},
        {"type": "command", "argv": ["sh", "-c", f"echo {SECRET}; exit 1"]},
        {"type": "command", "argv": [f"/{SECRET}"]},
        # It works in root's shell, and not in the reporter's sandbox.
        {"type": "command", "argv": ["touch", "/etc/touched"]},
    ]
    loud = ("-vvv", "--diff")
    settings = {**BRISK, "mps_host_metrics_directory": "/srv/metrics", "mps_host_sinks": sinks}
    failing = [{"type": "BAD", "argv": ["sh", "-c", "exit 2", SECRET]}]
    with Receiver(host, tmp_path).serving():
        runs = [
            ansible.rollout(*loud, "--check", **settings),
            ansible.rollout(*loud, **settings),
            ansible.rollout(*loud, **settings, mps_host_checks=failing, succeeds=False),
            ansible.rollout(*loud, mps_host_sinks=[{"type": "slack", "url": f"hooks/{SECRET}"}], succeeds=False),
            ansible.rollout(*loud, mps_host_sinks=webhook("not-a-list"), succeeds=False),
        ]
        errors = trial(host)
    assert all(errors.values())
    assert len(errors) == len(sinks)
    shown = {
        **{f"run {number}": run.output for number, run in enumerate(runs)},
        "test-sinks": errors,
        "module": ansible.module("gpushare.mps.mps_health_info"),
        "command": host.run("mps-health status; mps-health status --json; mps-health events --json").stdout,
        "journal": host.run("journalctl --all --output=verbose").stdout,
    }
    assert [name for name, text in shown.items() if SECRET in str(text)] == []
    places = "/etc /run /srv /tmp /root /usr/local /var/lib/gpushare-mps /var/log /var/tmp"
    found = host.run(f"grep -rlsF -D skip {SECRET} {places}", check=False).stdout.split()
    assert found == ["/etc/gpushare-mps/secrets.json"]
    assert host.run("cat", found[0], user="nobody", check=False).returncode != 0


def test_eventbridge_routes_an_impaired_host_to_a_queue(host, ansible):
    variables = example(PAGE, "EventBridge")
    sink = variables["mps_host_sinks"][0]
    sinks = [{**sink, "endpoint_url": MOTO}]
    drop_in = "[Service]\nEnvironment=AWS_EC2_METADATA_DISABLED=true\n"
    host.write("/etc/systemd/system/mps-health.service.d/aws.conf", drop_in)

    def aws(service, call, **arguments):
        client = f"boto3.client({service!r}, {sink['region']!r}, endpoint_url={MOTO!r})"
        program = f"import boto3, json; print(json.dumps({client}.{call}(**{arguments!r})))"
        env = {"AWS_ACCESS_KEY_ID": "testing", "AWS_SECRET_ACCESS_KEY": "testing", "AWS_EC2_METADATA_DISABLED": "true"}
        return json.loads(machine.run(host.nsenter([sys.executable, "-c", program], env)))

    with host.serve([sys.executable, "-m", "moto.server", "--host=127.0.0.1", "--port=5000"], port=5000):
        queue = aws("sqs", "create_queue", QueueName="pager")["QueueUrl"]
        aws("events", "put_rule", Name="impaired", EventPattern=blocks(PAGE, "Events", "json")[0])
        target = {"Id": "pager", "Arn": f"arn:aws:sqs:{sink['region']}:123456789012:pager"}
        aws("events", "put_targets", Rule="impaired", Targets=[target])

        assert host.run("python3 -c 'import boto3'", check=False).returncode != 0
        ansible.rollout(**{**variables, **BRISK, "mps_host_sinks": sinks, "mps_host_checks": [PUPPET]})
        assert trial(host) == {"eventbridge-1": "NoCredentialsError"}
        host.write("/root/.aws/credentials", "[default]\naws_access_key_id=testing\naws_secret_access_key=testing\n")
        assert trial(host) == {"eventbridge-1": None}
        say(host, 2, "too hot")
        sent = await_events(host, 2)[1]

        def receive():
            return aws("sqs", "receive_message", QueueUrl=queue, MaxNumberOfMessages=10, WaitTimeSeconds=20)

        [message] = eventually(lambda: receive().get("Messages"), "the queue")
    routed = json.loads(message["Body"])
    assert (routed["source"], routed["time"], routed["detail"]) == ("gpushare.mps", sent["time"], sent["detail"])
    assert routed["detail"]["ec2InstanceId"] == "i-0abc"
