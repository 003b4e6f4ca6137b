"""Work that uses up a worker's sockets or its connections to the mail relay."""

from ...flumen import step
from ..steps import loop
from ..trial import Trial


def sockets(trial: Trial) -> None:
    """250 runs each call an endpoint that takes 5 s, in a loop with a concurrency of 100. B's
    workflow sends a POST.
    """
    # The calls are spread out, so that no mock runs out of file descriptors before the worker.
    count, receivers = trial.scaled(250), [trial.receiver() for _ in range(4)]
    urls = [f"{receiver.url}/slow/5" for receiver in receivers] * 25
    call = step("send", "http", url="{{loop.item}}", json={})
    workflow = trial.deploy_for_uploads(loop(call, items=urls, concurrency=100))
    trial.upload(workflow, count)
    trial.judge_runs(workflow, count)
    received = sum(receiver.count() for receiver in receivers)
    trial.report.add("Heavy calls that were lost or repeated", abs(received - 100 * count), 0)


def mail(trial: Trial) -> None:
    """300 runs each send 10 emails at once, through a relay that takes 0.5 s for each. B's
    workflow sends an email, which takes the relay as long.
    """
    count, recipient = trial.scaled(300), "heavy@example.com"
    email = step("mail", "email", to=recipient, subject="Number {{loop.item}}", text="Hello")
    workflow = trial.deploy_for_uploads(loop(email, items=list(range(10)), concurrency=10))
    trial.upload(workflow, count)
    trial.judge_runs(workflow, count)
    received = trial.relay.count(recipient)
    trial.report.add("Heavy emails that were lost or repeated", abs(received - 10 * count), 0)
