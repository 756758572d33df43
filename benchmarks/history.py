"""What opens MLflow, as the runs pile up. Nightly retraining makes ten a day."""

import shlex
from collections import defaultdict

from benchmarks.costs import TIMES, Cost, cost_of, growth, growth_heading, new_project
from benchmarks.inputs import REFERENCE, photos
from tasks.history import History, Record

RUNS = 100
# Each with what a server prints when it is ready.
COMMANDS = {
    "dvc repro --force --single-item bundle": "",
    "planemark run": "",
    "planemark promote 1": "",
    "planemark align --model 1 photo.jpg": "",
    "planemark ui --port 5917": "Uvicorn running",
    "planemark schedule --cron '0 2 * * *'": "Next run",
}


def main() -> None:
    project = new_project("history", "smoke")
    cost_of(project.root, "planemark", "add", REFERENCE)
    cost_of(project.root, "planemark", "run")
    (project.root / "photo.jpg").symlink_to(photos(20) / "0.jpg")
    history, costs = History(project, "history"), defaultdict[str, list[Cost]](list)
    model = history.find(stage="homonav")[0].data
    tags = {
        key: value for key, value in model.tags.items() if not key.startswith(("out", "mlflow"))
    }
    for times in TIMES:
        for _ in range(RUNS * times - len(history.find())):
            run = history.client.create_run(history.experiment_id, tags=tags).info.run_id
            record = Record(history.client, run)
            record.set_params(model.params)
            record.log(model.metrics)
            history.client.set_terminated(run)
        for command, until in COMMANDS.items():
            costs[command].append(cost_of(project.root, *shlex.split(command), until=until))
    growth_heading()
    for command, pair in costs.items():
        growth(f"`{command}`", f"{RUNS} runs", pair)
